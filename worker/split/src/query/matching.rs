//! Finds the rows of one split that have a tag or a phrase.

use std::io;

use tantivy::{
    DocSet, InvertedIndexReader, TERMINATED, Term,
    postings::{Postings, TermInfo},
    schema::IndexRecordOption,
};

use super::{
    leaf::LeafSearcher,
    request::{MOST_EXPANSIONS, Pattern, STARTS_AT_ONCE, too_many_expansions},
    rows::Rows,
};
use crate::schema::TAGS;

/// How much of a dictionary is read at once.
const TERMS_AT_ONCE: u64 = 20_000;

/// A row, and a position in it.
type Occurrence = (u32, u32);

impl LeafSearcher<'_> {
    pub fn rows_with_tag(&self, tag: u64) -> io::Result<Rows> {
        let (tags, mut rows) = (&self.open.tags, Rows::none(self.split.rows));
        if let Some(term) = tags.get_term_info(&Term::from_field_u64(TAGS, tag))? {
            add_rows(tags, &term, &mut rows)?;
        }
        Ok(rows)
    }

    fn each_term(&self, pattern: &Pattern, mut take: impl FnMut(&TermInfo) -> io::Result<()>) -> io::Result<()> {
        let dictionary = self.open.words.terms();
        if !pattern.open_start && !pattern.open_end {
            return dictionary.get(&pattern.text)?.iter().try_for_each(take);
        }
        let prefix = if pattern.open_start { &[][..] } else { pattern.text.as_bytes() };
        // No UTF-8 has this byte.
        let (mut from, end) = (prefix.to_vec(), [prefix, &[0xff]].concat());
        loop {
            self.searcher.check_cancelled()?;
            let mut terms = dictionary.range().ge(&from).lt(&end).limit(TERMS_AT_ONCE).into_stream()?;
            let mut seen = 0;
            while seen < TERMS_AT_ONCE && terms.advance() {
                seen += 1;
                if str::from_utf8(terms.key()).is_ok_and(|token| pattern.fits(token)) {
                    take(terms.value())?;
                }
            }
            if seen < TERMS_AT_ONCE {
                return Ok(());
            }
            from = [terms.key(), &[0]].concat();
        }
    }

    /// Takes the places of the rarest token, and keeps those around which the others stand.
    pub fn add_rows_with_phrase(&self, phrase: &[Pattern], rows: &mut Rows) -> io::Result<()> {
        if let [pattern] = phrase {
            return self.each_term(pattern, |term| add_rows(&self.open.words, term, rows));
        }
        let mut slots = Vec::new();
        for (offset, pattern) in (0..).zip(phrase) {
            let mut terms = Vec::new();
            self.each_term(pattern, |term| {
                terms.push(term.clone());
                if terms.len() > MOST_EXPANSIONS { Err(too_many_expansions()) } else { Ok(()) }
            })?;
            if terms.is_empty() {
                return Ok(());
            }
            slots.push((offset, terms));
        }
        slots.sort_by_cached_key(|(_, terms)| terms.iter().map(|term| u64::from(term.doc_freq)).sum::<u64>());
        let Some(((offset, rarest), others)) = slots.split_first() else { return Ok(()) };

        let (mut starts, mut positions) = (Vec::new(), Vec::new());
        let mut settle = |starts: &mut Vec<Occurrence>| {
            starts.sort_unstable();
            others.iter().try_for_each(|(offset, terms)| self.keep_followed_by(terms, *offset, starts))?;
            starts.drain(..).for_each(|(row, _)| rows.insert(row));
            io::Result::Ok(())
        };
        for term in rarest {
            let mut postings =
                self.open.words.read_postings_from_terminfo(term, IndexRecordOption::WithFreqsAndPositions)?;
            while postings.doc() != TERMINATED {
                postings.positions(&mut positions);
                starts.extend(
                    positions.iter().filter_map(|position| Some((postings.doc(), position.checked_sub(*offset)?))),
                );
                if starts.len() >= STARTS_AT_ONCE {
                    settle(&mut starts)?;
                }
                postings.advance();
            }
        }
        settle(&mut starts)
    }

    /// Keeps the sorted `starts` that have one of `terms` at `offset`.
    fn keep_followed_by(&self, terms: &[TermInfo], offset: u32, starts: &mut Vec<Occurrence>) -> io::Result<()> {
        let (mut is_followed, mut positions) = (vec![false; starts.len()], Vec::new());
        for term in terms.iter().take_while(|_| !starts.is_empty()) {
            self.searcher.check_cancelled()?;
            let mut postings =
                self.open.words.read_postings_from_terminfo(term, IndexRecordOption::WithFreqsAndPositions)?;
            let mut next = 0;
            loop {
                next += starts[next..].partition_point(|&(row, _)| row < postings.doc());
                let Some(&(row, _)) = starts.get(next) else { break };
                if postings.seek(row) == row {
                    postings.positions(&mut positions);
                    for (index, (_, start)) in
                        starts.iter().enumerate().skip(next).take_while(|(_, start)| start.0 == row)
                    {
                        is_followed[index] |= positions.binary_search(&(start + offset)).is_ok();
                    }
                    postings.advance();
                }
            }
        }
        let mut is_followed = is_followed.into_iter();
        starts.retain(|_| is_followed.next() == Some(true));
        Ok(())
    }
}

fn add_rows(index: &InvertedIndexReader, term: &TermInfo, rows: &mut Rows) -> io::Result<()> {
    let mut postings = index.read_block_postings_from_terminfo(term, IndexRecordOption::Basic)?;
    while !postings.docs().is_empty() {
        postings.docs().iter().for_each(|&row| rows.insert(row));
        postings.advance();
    }
    Ok(())
}
