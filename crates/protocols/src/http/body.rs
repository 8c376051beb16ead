//! A message's body, for every version of HTTP: decodes it, and finds the files in it.

use ngfwd_wire::Direction::{ToClient, ToServer};
use ngfwd_wire::prefetch_all;

use crate::coding::{Decoder, Event};
use crate::file::File;
use crate::headers::{Headers, Known};
use crate::mime::Mime;
use crate::mime::name::{Prefer, file_name};
use crate::parser::Context;
use crate::{Buffer, Field, Pools, Tx};

/// One pointer while there is no body.
#[derive(Default)]
pub(crate) struct Body(Option<Box<OpenBody>>);

pub(crate) struct OpenBody {
    decoder: Decoder,
    content: Content,
    wanted: bool,
}

struct Content {
    tx: Tx,
    wants_request_body: bool,
    /// The name of a file that has yet to begin: an empty body is no file.
    name: Option<Buffer>,
    script: bool,
    file: File,
    parts: Mime,
}

/// A request's body is a file only with these methods.
pub(crate) fn uploads(method: &[u8]) -> bool {
    method == b"POST" || method == b"PUT"
}

impl Body {
    pub(crate) fn prefetch(&self, step: usize) {
        match self.0.as_deref() {
            Some(body) if step == 0 => prefetch_all(body),
            Some(body) => {
                body.content.file.prefetch();
                body.decoder.prefetch();
            }
            None => {}
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// `path` names the file that the body is, unless the headers do; without it there is none.
    pub(crate) fn begin(
        &mut self,
        tx: Tx,
        headers: &Headers,
        path: Option<&[u8]>,
        cx: &mut Context<'_>,
    ) {
        let mut parts = Mime::default();
        if cx.direction == ToServer {
            parts.begin_form(tx, headers, cx);
        }
        let name = path.filter(|_| !parts.is_open()).map(|path| {
            let given =
                (cx.direction == ToClient).then(|| file_name(headers, Prefer::Extended, cx));
            given.flatten().unwrap_or_else(|| {
                let mut name = Buffer::default();
                name.extend(path, &mut cx.pools.buffers);
                name
            })
        });
        // A sender applies transfer codings on top of content codings.
        let codings = &mut cx.pools.text;
        codings.clear();
        for header in [Known::ContentEncoding, Known::TransferEncoding] {
            codings.extend_from_slice(headers.get(header).unwrap_or_default());
            codings.push(b',');
        }
        let decoder = Decoder::new(codings);
        let content = Content {
            tx,
            wants_request_body: cx.direction == ToServer && cx.sink.wants(Field::HttpRequestBody),
            name,
            script: cx.sink.wants(Field::JsData) && headers.declares_script(),
            file: File::default(),
            parts,
        };
        self.0 = Some(cx.pools.bodies.boxed(OpenBody { decoder, content, wanted: true }));
    }

    pub(crate) fn write(&mut self, data: &[u8], cx: &mut Context<'_>) {
        let Some(body) = self.0.as_deref_mut().filter(|body| body.wanted) else {
            return cx.sink.skipped(data.len());
        };
        if data.is_empty() {
            return;
        }
        let OpenBody { decoder, content, wanted } = body;
        *wanted = decoder.write(data, cx, &mut |event, cx| {
            let name = match event {
                Event::Data(data) => return content.write(data, cx),
                Event::Corrupt => "http.gzip_decompression_failed",
                Event::Bomb => "http.compression_bomb",
                Event::TooManyLayers => "http.too_many_encoding_layers",
            };
            cx.give_anomaly(content.tx, name);
            true
        });
        if !*wanted {
            body.abandon(cx.pools);
        }
    }

    /// Some bytes will never be seen. Compressed data cannot be followed past them.
    pub(crate) fn gap(&mut self, pools: &mut Pools) {
        let Some(body) = &mut self.0 else { return };
        body.content.file.gap();
        body.content.parts.gap();
        if body.decoder.is_coded() {
            body.abandon(pools);
        }
    }

    pub(crate) fn end(&mut self, whole: bool, cx: &mut Context<'_>) {
        if let Some(body) = &mut self.0 {
            body.content.file.end(whole, cx);
            body.content.parts.end(false, cx);
        }
        self.reset(cx.pools);
    }

    pub(crate) fn reset(&mut self, pools: &mut Pools) {
        let Some(mut body) = self.0.take() else { return };
        body.decoder.reset(pools);
        body.content.file.reset(pools);
        body.content.parts.reset(pools);
        body.content.name.iter_mut().for_each(|name| name.release(&mut pools.buffers));
        pools.bodies.give(body);
    }
}

impl OpenBody {
    /// Frees the decoder early, since the rest of a long download may take minutes.
    fn abandon(&mut self, pools: &mut Pools) {
        self.wanted = false;
        self.decoder.reset(pools);
        self.content.file.gap();
    }
}

impl Content {
    fn write(&mut self, data: &[u8], cx: &mut Context<'_>) -> bool {
        if self.wants_request_body {
            self.wants_request_body = cx.sink.stream(self.tx, Field::HttpRequestBody, data);
        }
        if let Some(mut name) = self.name.take() {
            self.file.begin(self.tx, Some(&name), cx);
            if self.script {
                self.file.declare_script();
            }
            name.release(&mut cx.pools.buffers);
        }
        self.parts.write(data, cx);
        self.file.write(data, cx) || self.parts.is_open() || self.wants_request_body
    }
}
