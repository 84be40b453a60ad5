//! Takes a query apart into words, quoted text and paths.

use super::Mistake;

const QUOTES: [char; 7] = ['"', '“', '”', '„', '‟', '«', '»'];

/// A value as it was typed, without its quotes.
pub struct Value {
    /// The character at which it starts, from 0.
    pub start: usize,
    /// What stands between its wildcards.
    pub pieces: Vec<String>,
    /// Whether any of it was in quotes.
    pub is_quoted: bool,
}

impl Value {
    pub fn text(&self) -> String {
        self.pieces.join("*")
    }

    /// Whether it is nothing but wildcards.
    pub fn is_anything(&self) -> bool {
        self.pieces.len() > 1 && self.pieces.iter().all(String::is_empty)
    }
}

pub struct Scanner {
    characters: Vec<char>,
    pub at: usize,
}

/// A mistake at the character `at`, from 0.
pub fn mistake(at: usize, cure: impl Into<String>) -> Mistake {
    Mistake { position: at + 1, cure: cure.into(), is_past_limit: false }
}

/// `text` as a value or a part of a path that stands for just that text.
pub fn quoted(text: &str, is_in_path: bool) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-@$".contains(c) || (c == '.' && !is_in_path);
    if text.starts_with(char::is_alphanumeric) && text.chars().all(is_plain) && !["AND", "OR", "NOT"].contains(&text) {
        return text.into();
    }
    let escaped = text.chars().flat_map(|c| is_escapable(c).then_some('\\').into_iter().chain([c]));
    format!("\"{}\"", escaped.collect::<String>())
}

/// Any other backslash is itself, as in `C:\temp`.
fn is_escapable(c: char) -> bool {
    c == '\\' || c == '*' || QUOTES.contains(&c)
}

/// Chats and editors leave these two in pasted text, and neither can be seen.
fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{200b}' || c == '\u{feff}'
}

impl Scanner {
    pub fn new(text: &str) -> Self {
        Self { characters: text.chars().collect(), at: 0 }
    }

    pub fn peek(&self) -> Option<char> {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> Option<char> {
        self.characters.get(self.at + distance).copied()
    }

    /// The text that it has passed since then.
    pub fn since(&self, start: usize) -> String {
        self.characters[start..self.at].iter().map(|&c| if QUOTES.contains(&c) { '"' } else { c }).collect()
    }

    /// Whether a value can start that far ahead.
    pub fn has_value_at(&self, distance: usize) -> bool {
        self.ahead(distance).is_some_and(|c| !is_space(c) && c != ')')
    }

    pub fn take(&mut self, wanted: char) -> bool {
        let is_there = self.peek() == Some(wanted);
        self.at += usize::from(is_there);
        is_there
    }

    pub fn skip_spaces(&mut self) {
        self.take_while(is_space);
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> String {
        let taken: String = self.characters[self.at..].iter().take_while(|&&c| is_wanted(c)).collect();
        self.at += taken.chars().count();
        taken
    }

    /// Whether this operator is next, as a word of its own.
    pub fn is_at(&self, operator: &str) -> bool {
        let ends = self.ahead(operator.len()).is_none_or(|c| is_space(c) || "()".contains(c) || QUOTES.contains(&c));
        ends && operator.chars().enumerate().all(|(distance, c)| self.ahead(distance) == Some(c))
    }

    pub fn take_operator(&mut self, operator: &str) -> bool {
        let is_there = self.is_at(operator);
        self.at += if is_there { operator.len() } else { 0 };
        is_there
    }

    /// Parts with dots between them, each bare or in quotes.
    pub fn path(&mut self) -> Option<Vec<String>> {
        let mut parts = Vec::new();
        loop {
            let mut pieces = vec![self.take_while(|c| !is_space(c) && !".:()".contains(c) && !QUOTES.contains(&c))];
            if pieces[0].is_empty() && (parts.is_empty() || !self.quoted_text(&mut pieces).ok()?) {
                return None;
            }
            parts.push(pieces.join("*"));
            if !self.take('.') {
                return Some(parts);
            }
        }
    }

    /// It ends at a space, or at a bracket that it has not opened.
    pub fn value(&mut self) -> Result<Value, Mistake> {
        let (start, mut pieces, mut depth) = (self.at, vec![String::new()], 0);
        let mut is_quoted = false;
        while let Some(c) = self.peek().filter(|&c| !is_space(c) && (c != ')' || depth > 0)) {
            // Inside a word, a single quote is an apostrophe.
            if (!"'‘".contains(c) || self.at == start) && self.quoted_text(&mut pieces)? {
                is_quoted = true;
                continue;
            }
            depth += i32::from(c == '(') - i32::from(c == ')');
            self.push_next(&mut pieces);
        }
        Ok(Value { start, pieces, is_quoted })
    }

    /// Returns false if no quote is next.
    fn quoted_text(&mut self, pieces: &mut Vec<String>) -> Result<bool, Mistake> {
        let closing: &[char] = match self.peek() {
            Some('‘') => &['’'],
            Some('\'') if self.characters[self.at + 1..].contains(&'\'') => &['\''],
            Some(c) if QUOTES.contains(&c) => &QUOTES,
            _ => return Ok(false),
        };
        let start = self.at;
        self.at += 1;
        loop {
            match self.peek() {
                None => return Err(mistake(start, "this quote is not closed; add a \" where the phrase ends")),
                Some(c) if closing.contains(&c) => return Ok(self.take(c)),
                Some(_) => self.push_next(pieces),
            }
        }
    }

    fn push_next(&mut self, pieces: &mut Vec<String>) {
        let is_escaped = self.peek() == Some('\\') && self.ahead(1).is_some_and(is_escapable);
        self.at += usize::from(is_escaped);
        match (self.peek(), pieces.last_mut()) {
            (Some('*'), _) if !is_escaped => pieces.push(String::new()),
            (Some(c), Some(piece)) => piece.push(c),
            _ => {}
        }
        self.at += 1;
    }
}
