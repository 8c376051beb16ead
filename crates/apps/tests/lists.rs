//! Lists as their publishers write them.

use ngfwd_apps::{List, Visit};
use ngfwd_protocols::normal_target;

fn read(text: &str) -> List {
    List::read(text.as_bytes(), &[]).unwrap()
}

fn has(list: &List, url: &str) -> bool {
    let (name, path) = url.split_at(url.find('/').unwrap_or(url.len()));
    let [name, path] = [name, path].map(str::as_bytes);
    list.has_visit(&Visit { name: name.try_into().unwrap(), path: path.try_into().unwrap() })
}

const NAMES: &str = "# Plain, as for Squid, a hosts file, and URLs
plain.example
.squid.example
127.0.0.1 localhost
0.0.0.0 host.example other.example # ads
https://www.shop.example/admin/
";

#[test]
fn each_kind_of_line_covers_what_it_should_however_it_was_saved() {
    let untidy = format!("\u{feff}{}", NAMES.to_uppercase().replace('\n', " \t\r\n").trim_end());
    let utf16 = Vec::from_iter(untidy.encode_utf16().flat_map(u16::to_le_bytes));
    for list in [
        read(NAMES),
        read(&untidy),
        read(&NAMES.replace('\n', "\r")),
        read(&NAMES.replace('\n', "\n\u{feff}")),
        List::read(&utf16, &[]).unwrap(),
    ] {
        assert_eq!((list.sizes(), list.skipped), ([0, 5], (0, 0)));
        for (url, is_listed) in [
            ("plain.example", true),
            ("a.b.plain.example/x", true),
            ("notplain.example", false),
            ("squid.example", true),
            ("other.example", true),
            ("a.host.example", false),
            ("localhost", false),
            ("shop.example/Admin?x", true),
            ("www.shop.example/admin/users", true),
            ("shop.example/administrator", false),
            ("shop.example", false),
            ("", false),
        ] {
            assert_eq!(has(&list, url), is_listed, "{url}");
        }
    }
}

#[test]
fn urls_are_read_as_requests_are() {
    let list = read("http://a.example//x//y?to=b://c\nb.example?q=1");
    assert!(has(&list, "a.example/x/y?to=b://c") && has(&list, "b.example/?q=1"));
    assert!(!has(&list, "b.example/"));
}

#[test]
fn letters_and_dot_segments_match_however_they_are_written() {
    for (entry, request, is_listed) in [
        ("/café", "/caf%C3%A9/menu", true),
        ("/caf%C3%A9", "/CAFÉ", true),
        ("/CAFÉ/", "/café", true),
        ("/caf%e9", "/caf%c3%a9", true),
        ("/caf%E9", "/caf%e9", true),
        ("/caf%u00e9", "/caf%C3%A9", true),
        ("/café", "/caf%u00E9", true),
        ("/%D6%D0", "/%d6%d0/x", true),
        ("/%D6%D0", "/%ce%c4", false),
        ("/door/*", "/door", true),
        ("/café", "/cafe", false),
        ("/a/../z", "/z", true),
        ("/a/../z", "/a", false),
        ("/a%3Fb", "/a%3fb", true),
        ("/?q=банк", "/?q=%D0%B1%D0%B0%D0%BD%D0%BA", true),
        ("/?q=%c9", "/?q=%e9", true),
        ("/?q=a", "/?q=aб", false),
        ("/банк", "/%D0%B1%D0%B0%D0%BD%D0%BA", true),
        ("/банк", "/%d0%b1%d0%b0%d0%bd%d0%ba/x", true),
        ("/%D0%B1%D0%B0%D0%BD%D0%BA/", "/БАНК?x", true),
        ("/банк", "/%u0431%U0430%e0%90%bdк", true),
        ("/банк", "/я\\..%c0%afбанк", true),
        ("/банк", "/парк", false),
        ("/банк", "/банка", false),
        ("/банк", "/%3f%3f%3f%3f", false),
        ("/н", "/Ð½", false),
        ("/ΟΔΟΣ", "/οδος", true),
        ("/Ⱥ/a", "/Ⱥ/A", true),
        ("/新闻？", "/%E6%96%B0%E9%97%BB%EF%BC%9F", true),
        ("/新闻", "/体育", false),
        ("/😀", "/😁", false),
        ("/admin", "/%uff41%c1%a4ｍīn", true),
        ("/admin", "/admin%E2%80%8B", true),
        ("/admin", "/admin%ff", true),
        ("/admin", "/adminé", false),
    ] {
        let list = read(&format!("b.example{entry}"));
        let (path, _) = normal_target(request.as_bytes());
        let name = b"b.example".iter().copied().collect();
        let visit = Visit { name, path: path.into_iter().collect() };
        assert_eq!(
            (list.has_visit(&visit), list.skipped),
            (is_listed, (0, 0)),
            "{entry} {request}"
        );
    }
}

#[test]
fn a_long_path_matches_though_it_is_cut_inside_a_letter() {
    let path = format!("/{}", "я".repeat(200));
    let name = b"b.example".iter().copied().collect();
    let visit = Visit { name, path: path.bytes().take(256).collect() };
    assert!(read(&format!("b.example{path}")).has_visit(&visit));
}

#[test]
fn a_line_that_is_not_understood_in_full_is_reported_with_the_cause() {
    for (line, cause) in [
        ("192.0.2.1 - 192.0.2.3", "not one address"),
        ("192.0.2.0\t255.255.255.0", "not one address"),
        ("192.0.2.0 /24", "not one address"),
        ("203.0.113.1 — 203.0.113.9", "not one address"),
        ("203.0.113.1 to 203.0.113.9", "not one address"),
        ("0.0.0.0 - 255.255.255.255", "not one address"),
        ("c.example, b.example", "one on each line"),
        ("b.example/my docs", "%20"),
        ("b.example/door\u{200b}", "invisible"),
        ("a.example/%udc00?u=a%3fb", "%u escape"),
        ("192.0.2.0/25, 192.0.2.128/25", "not one address"),
        ("192.000.002.001", "not one address"),
        ("192.0.2.0/33", "not one address"),
        ("bücher.example", "xn--"),
        ("0.0.0.0 bücher.example", "xn--"),
        ("b.example/%ud83d", "%u escape"),
        ("b\0.\0e\0", "UTF-16"),
    ] {
        let list = read(&format!("198.51.100.1 - a scanner\n{line}\na.example/?q=é"));
        assert_eq!(list.skipped, (1, 2), "{line}");
        assert!(list.why_skipped.contains(cause), "{line}: {}", list.why_skipped);
    }
    let latin_1 = List::read(b"b.example/caf\xe9", &[]).unwrap();
    assert!(latin_1.skipped == (1, 1) && latin_1.why_skipped.contains("UTF-8"));
    for (line, path, skipped) in [
        ("http://user:pw@b.example/ malware\nc.example seen 2026.12.01", "", 0),
        ("https://b.example\\@c.example/", "/@c.example", 0),
        ("127.0.0.1 - b.example", "", 0),
        ("url category\nb.example/door malware\nc.example/x phishing", "/door", 3),
    ] {
        let (list, name) = (read(line), b"b.example".iter().copied().collect());
        assert!(list.has_visit(&Visit { name, path: path.bytes().collect() }), "{line}");
        assert_eq!(list.skipped.0, skipped, "{line}");
    }
    assert!(read("192.0.2.1 192.0.2.3").has_address([192, 0, 2, 1].into()));
}

#[test]
fn ranges_that_overlap_are_joined() {
    let list = read("10.0.0.0/8 ; a\n10.1.0.0/16\n192.0.2.5-192.0.2.7\n2001:db8::/32\n?\n::1");
    assert_eq!((list.sizes(), list.skipped), ([4, 0], (1, 5)));
    let has = |address: &str| list.has_address(address.parse().unwrap());
    assert!(
        ["10.255.255.255", "192.0.2.5", "192.0.2.7", "2001:db8:1::", "::1"]
            .iter()
            .all(|it| has(it))
    );
    assert!(!["9.255.255.255", "11.0.0.0", "192.0.2.8", "::10.0.0.1"].iter().any(|it| has(it)));
}

#[test]
fn a_million_names_are_told_from_all_others() {
    let list = read(&String::from_iter((0..1_000_000).map(|it| format!("n{it}.example\n"))));
    assert_eq!(list.sizes(), [0, 1_000_000]);
    let listed = (995_000..1_005_000).filter(|it| has(&list, &format!("www.n{it}.example")));
    assert!(listed.eq(995_000..1_000_000));
}

/// An MMDB file that puts 0.0.0.0/2 in New Zealand, 64.0.0.0/2 in Fiji, and the rest nowhere.
fn atlas() -> Vec<u8> {
    const NODES: u8 = 2;
    let text = |it: &str| [&[0x40 | it.len() as u8], it.as_bytes()].concat();
    let map = |pairs: &[(&str, Vec<u8>)]| {
        let pairs = pairs.iter().map(|(key, value)| [text(key), value.clone()].concat());
        [vec![0xe0 | pairs.len() as u8], pairs.flatten().collect()].concat()
    };
    let records = [
        map(&[("country", map(&[("iso_code", text("NZ"))]))]),
        map(&[("country_code", text("FJ"))]),
    ];
    let tree = [1, NODES, NODES + 16, NODES + 16 + records[0].len() as u8].map(|it| [0, 0, it]);
    let metadata = map(&[
        ("binary_format_major_version", vec![0xa1, 2]),
        ("binary_format_minor_version", vec![0xa0]),
        ("build_epoch", vec![1, 2, 1]),
        ("database_type", text("Country")),
        ("description", map(&[])),
        ("ip_version", vec![0xa1, 4]),
        ("languages", vec![0, 4]),
        ("node_count", vec![0xc1, NODES]),
        ("record_size", vec![0xa1, 24]),
    ]);
    [&tree.concat()[..], &[0; 16], &records.concat(), b"\xab\xcd\xefMaxMind.com", &metadata]
        .concat()
}

#[test]
fn countries_come_from_an_mmdb_file() {
    let places = |country: &str| {
        let list = List::read(&atlas(), &[country.into()])?;
        Ok::<_, String>([63, 64, 128].map(|first| list.has_address([first, 0, 0, 1].into())))
    };
    assert_eq!(places("NZ"), Ok([true, false, false]));
    assert_eq!(places("FJ"), Ok([false, true, false]));
    assert_eq!(places("TO"), Err("has no address in any of those countries".into()));
}
