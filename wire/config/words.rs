// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A whole configuration as one line of `key=value` words.

use core::fmt;

use super::error::{Error, Expected};
use super::{Config, MODES, STACKS, SWITCH, trim};

impl Config {
    /// These settings changed by `key=value` words, or the first word that is wrong.
    ///
    /// Words are separated by white space, which may also stand around `=` and after a comma.
    pub fn with(mut self, words: &str) -> Result<Self, Error<'_>> {
        let mut rest = trim(words);
        self.change(core::iter::from_fn(|| {
            let first = rest.split_whitespace().next()?;
            let Some((key, after)) = rest.split_once('=').filter(|(key, _)| is_one_word(key))
            else {
                return Some(Err(Error {
                    key: first,
                    value: "",
                    expected: Expected::Equals,
                }));
            };
            let value;
            (value, rest) = split_value(after.trim_start());
            Some(Ok((key, value)))
        }))?;
        Ok(self)
    }
}

fn is_one_word(text: &str) -> bool {
    text.split_whitespace().count() == 1
}

/// Splits `text` at the first white space that does not follow a comma.
fn split_value(text: &str) -> (&str, &str) {
    let mut after_comma = false;
    let ends = |c: char| {
        after_comma = c == ',' || (after_comma && c == ' ');
        c.is_whitespace() && !after_comma
    };
    text.split_once(ends).unwrap_or((text, ""))
}

fn name<T: PartialEq>(choice: T, from: &[(&'static str, T)]) -> &'static str {
    from.iter()
        .find(|(_, other)| *other == choice)
        .map_or("", |(name, _)| name)
}

/// Prints words that [`Config::with`] reads back. The list of CPUs, which can be long, is last.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            rate,
            pid,
            cpus,
            buffer_kb,
            depth,
            stack_kb,
            budget,
            latency_ms,
            table,
            ..
        } = self;
        let stacks = name(self.stacks, &STACKS);
        let mode = name(self.mode, &MODES);
        let repeat = name(self.repeat, &SWITCH);
        write!(
            f,
            "rate={rate} stacks={stacks} pid={pid} mode={mode} buffer_kb={buffer_kb} \
             depth={depth} stack_kb={stack_kb} budget={budget} latency_ms={latency_ms} \
             repeat={repeat} table={table} event="
        )?;
        self.event.print(f, "none")?;
        f.write_str(" count=")?;
        self.count.print(f, "auto")?;
        write!(f, " poll={} cpus={cpus}", name(self.poll, &SWITCH))
    }
}
