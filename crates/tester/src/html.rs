//! Made-up web pages that compress and scan much as real ones do.

use fastrand::Rng;

const COMMON: &str = "the of and to in is for that with on as by at from this are was it be or \
    new more about home page news search data content time user contact login account update";
const VOCABULARY: usize = 5000;

/// In a template, `@` stands for a word, `~` for a sentence and `#` for a number.
const HEAD: &str = "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
    <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>~</title>\n\
    <link rel=\"stylesheet\" href=\"/static/css/@.css?v=#\">\n\
    <script src=\"/static/js/@.min.js\" defer></script>\n</head>\n<body class=\"page page-@\">\n";
const BLOCKS: [&str; 8] = [
    "<p class=\"article-text\">~. ~, <a href=\"/wiki/@\" title=\"@\">@</a> ~.</p>\n",
    "<li class=\"nav-item\"><a class=\"nav-link\" href=\"https://www.example.com/@/@\">@</a></li>\n",
    "<div class=\"col-md-4 card card-@\" data-id=\"#\">\n  <div class=\"card-body\">\n    \
     <h3 class=\"card-title\">@ @</h3>\n    <span class=\"text-muted\">~</span>\n  </div>\n</div>\n",
    "<figure class=\"media\"><img src=\"/images/@-#.jpg\" alt=\"@ @\" width=\"640\" height=\"360\" \
     loading=\"lazy\"></figure>\n",
    "<tr class=\"row\">\n  <td class=\"name\">@</td>\n  <td style=\"text-align: right\">#</td>\n</tr>\n",
    "<script>\n  document.getElementById(\"@\").addEventListener(\"click\", function (event) {\n    \
     var @ = event.target.getAttribute(\"data-@\");\n    if (window.dataLayer) { \
     window.dataLayer.push({ \"event\": \"@\", \"value\": # }); }\n    return false;\n  });\n</script>\n",
    "<form action=\"/@\" method=\"get\"><input type=\"text\" name=\"@\" placeholder=\"@ @\">\
     <button type=\"submit\" class=\"btn btn-primary\">@</button></form>\n",
    "<section id=\"@\" class=\"content-section\">\n  <h2 class=\"heading\">@ @ @</h2>\n  <p>~.</p>\n</section>\n",
];

pub fn word(random: &mut Rng, lengths: std::ops::Range<usize>) -> String {
    (0..random.usize(lengths)).map(|_| random.lowercase()).collect()
}

pub struct Author {
    random: Rng,
    /// The commonest first.
    words: Vec<String>,
}

impl Author {
    pub fn new(mut random: Rng) -> Self {
        let rare = std::iter::repeat_with(|| word(&mut random, 3..10));
        let words = COMMON.split(' ').map(String::from).chain(rare).take(VOCABULARY).collect();
        Self { random, words }
    }

    /// A whole document of `length` bytes or a little more, whose text ends in `last_words`.
    pub fn page(&mut self, length: usize, last_words: &str) -> String {
        let mut page = String::new();
        self.fill(HEAD, &mut page);
        page + &self.blocks(length) + "<footer>" + last_words + "</footer>\n</body>\n</html>\n"
    }

    /// Part of a document's body, of `length` bytes or a little more.
    pub fn blocks(&mut self, length: usize) -> String {
        let mut text = String::new();
        while text.len() < length {
            let template = BLOCKS[self.random.usize(..BLOCKS.len())];
            self.fill(template, &mut text);
        }
        text
    }

    fn fill(&mut self, template: &str, text: &mut String) {
        for character in template.chars() {
            match character {
                '@' => text.push_str(self.word()),
                '#' => text.push_str(&self.random.u16(..).to_string()),
                '~' => {
                    let sentence = "@ ".repeat(self.random.usize(4..14));
                    self.fill(sentence.trim_end(), text);
                }
                _ => text.push(character),
            }
        }
    }

    /// A rank whose logarithm is uniform follows Zipf's law.
    fn word(&mut self) -> &str {
        &self.words[(VOCABULARY as f64).powf(self.random.f64()) as usize - 1]
    }
}
