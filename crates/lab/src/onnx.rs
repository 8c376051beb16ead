//! The smallest useful ONNX model, written field by field.

fn number(field: u8, value: u8) -> Vec<u8> {
    vec![field << 3, value]
}

fn nested(field: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[field << 3 | 2, body.len() as u8 | 0x80, (body.len() >> 7) as u8], &body[..]].concat()
}

fn text(field: u8, value: &str) -> Vec<u8> {
    nested(field, &[value.as_bytes()])
}

/// A model that takes any number of rows of 64 bytes, and gives the highest, over `divisor`.
pub fn highest_byte_model(divisor: f32) -> Vec<u8> {
    const FLOAT: u8 = 1;
    let shape = nested(2, &[&nested(1, &[&text(2, "rows")]), &nested(1, &[&number(1, 64)])]);
    let kind = |shape: &[u8]| nested(2, &[&nested(1, &[&number(1, FLOAT), shape])]);
    let graph: [&[u8]; 5] = [
        &nested(1, &[&text(1, "bytes"), &text(2, "top"), &text(4, "ReduceMax")]),
        &nested(1, &[&text(1, "top"), &text(1, "by"), &text(2, "score"), &text(4, "Div")]),
        &nested(5, &[&number(2, FLOAT), &text(8, "by"), &nested(9, &[&divisor.to_le_bytes()])]),
        &nested(11, &[&text(1, "bytes"), &kind(&shape)]),
        &nested(12, &[&text(1, "score"), &kind(&[])]),
    ];
    [number(1, 7), nested(7, &graph), nested(8, &[&number(2, 13)])].concat()
}
