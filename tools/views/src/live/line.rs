// SPDX-License-Identifier: MIT OR Apache-2.0

//! A line of the screen: styled text that can be cut and padded to a width.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const INVERSE: Style = Style::new().invert();
pub(super) const ACCENT: Style = AnsiColor::Cyan.on_default();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();

/// Pieces of text, each in one style.
#[derive(Clone, Debug, Default)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub(super) fn new(style: Style, text: impl Into<String>) -> Self {
        Self::default().with(style, text)
    }

    pub(super) fn with(mut self, style: Style, text: impl Into<String>) -> Self {
        self.0.push((style, text.into()));
        self
    }

    pub(super) fn then(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// The same text, all in one style.
    pub(super) fn restyled(mut self, style: Style) -> Self {
        self.0.iter_mut().for_each(|piece| piece.0 = style);
        self
    }

    /// Exactly `width` columns of it. An ellipsis shows where it was cut.
    pub(super) fn fitted(mut self, width: usize) -> Self {
        if self.width() > width {
            let mut room = width.saturating_sub(1);
            let cut = self.0.iter().position(|(_, text)| {
                let rest = room.checked_sub(text.width());
                room = rest.unwrap_or(room);
                rest.is_none()
            });
            self.0.truncate(cut.map_or(0, |cut| cut + 1));
            if let Some((_, text)) = self.0.last_mut() {
                let ends = text.char_indices().map(|(end, _)| end);
                let end = ends.take_while(|&end| text[..end].width() <= room).last();
                text.truncate(end.unwrap_or(0));
                text.extend((width > 0).then_some('…'));
            }
        }
        let padding = " ".repeat(width.saturating_sub(self.width()));
        self.with(PLAIN, padding)
    }

    /// The text with a terminal's codes. Without colours it keeps bold and inverse video.
    pub fn render(&self, coloured: bool) -> String {
        let mut out = String::new();
        for (style, text) in &self.0 {
            let style = match coloured {
                true => *style,
                false => PLAIN.effects(style.get_effects()),
            };
            _ = write!(out, "{style}{text}{style:#}");
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_fits_any_width_even_with_wide_characters() {
        let line = Line::new(PLAIN, "ab")
            .with(PLAIN, "日本語")
            .with(PLAIN, "c");
        let fitted = |width| line.clone().fitted(width).render(true);
        let expected = ["", "…", "a…", "ab…", "ab… ", "ab日…"];
        assert_eq!([0, 1, 2, 3, 4, 5].map(fitted), expected);
        assert_eq!([9, 10].map(fitted), ["ab日本語c", "ab日本語c "]);
    }
}
