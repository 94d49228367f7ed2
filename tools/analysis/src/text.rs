// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a name from a board or a binary into text that can do no harm.

/// A longer name is cut, since each address that has it would pay for its length.
const MAX_NAME: usize = 16 << 10;

/// `bytes` as one printable line. What is not UTF-8, or would steer a terminal, is escaped.
pub fn text(bytes: &[u8]) -> String {
    let (bytes, rest) = bytes.split_at(bytes.len().min(MAX_NAME));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                // Line separators, changes of writing direction, and what XML forbids.
                '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                    text.extend(character.escape_unicode());
                }
                _ if character.is_control() => text.extend(character.escape_default()),
                _ => text.push(character),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text.extend(rest.first().map(|_| '…'));
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_endless_name_is_cut_and_says_so() {
        let longest = "x".repeat(super::MAX_NAME);
        assert_eq!(super::text(longest.as_bytes()), longest);
        assert_eq!(super::text(longest.repeat(9).as_bytes()), longest + "…");
    }

    #[test]
    fn only_what_could_do_harm_changes() {
        assert_eq!(
            super::text("größe<'a> \"x\";".as_bytes()),
            "größe<'a> \"x\";"
        );
        assert_eq!(super::text(b"a\nb\x1b[2J\xff"), r"a\nb\u{1b}[2J\xff");
    }
}
