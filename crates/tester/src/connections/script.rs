//! What a connection's ends say to each other.

use std::rc::Rc;

use crate::html::Author;

/// A device that inspects is to block any response that has this in it.
pub const PLANTED: &str = "ngfwd-bench-planted-match";
/// Different objects of each size.
const OBJECTS: usize = 30;

pub(crate) const CLIENT: usize = 0;
pub(crate) const SERVER: usize = 1;

/// Each step waits for the one before it to have arrived whole.
#[derive(Clone, Default)]
pub(crate) struct Script {
    /// The server's, unless the connection is in TLS.
    pub(super) port: u16,
    /// Who speaks, and what, which is never empty. Speakers alternate.
    pub(super) steps: Vec<(usize, Rc<[u8]>)>,
}

impl Script {
    pub(crate) fn bytes(&self) -> usize {
        self.steps.iter().map(|(_, said)| said.len()).sum()
    }
}

/// Makes web pages, and the scripts that fetch them.
pub(crate) struct Site(Author);

impl Default for Site {
    fn default() -> Self {
        Self(Author::new(fastrand::Rng::with_seed(1)))
    }
}

impl Site {
    /// Each has so many transactions, of objects of `size` bytes.
    pub(crate) fn scripts(&mut self, size: usize, transactions: usize) -> Vec<Script> {
        let all = Vec::from_iter((0..OBJECTS).map(|number| self.transaction(number, size, "")));
        let script = |some: &[_]| Script { port: 80, steps: <[[_; 2]]>::concat(some) };
        all.chunks_exact(transactions).map(script).collect()
    }

    /// Its match ends a page that takes several segments, and lies within any useful depth.
    pub(crate) fn planted(&mut self) -> Script {
        Script { port: 80, steps: self.transaction(OBJECTS, 3 << 10, PLANTED).into() }
    }

    fn transaction(&mut self, number: usize, size: usize, ending: &str) -> [(usize, Rc<[u8]>); 2] {
        let request = format!(
            "GET /articles/{size}/{number}.html HTTP/1.1\r\nHost: www.example.test\r\n\
             User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0\r\n\
             Accept: text/html,application/xhtml+xml,*/*;q=0.8\r\nAccept-Language: en-GB,en;q=0.5\r\n\
             Accept-Encoding: gzip, deflate\r\nConnection: keep-alive\r\n\r\n"
        );
        let response = format!(
            "HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: text/html; charset=utf-8\r\n\
             Cache-Control: max-age=300\r\nContent-Length: {size}\r\n\r\n{}{ending}",
            &self.0.page(size, "")[..size - ending.len()]
        );
        [(CLIENT, request.as_bytes().into()), (SERVER, response.as_bytes().into())]
    }
}
