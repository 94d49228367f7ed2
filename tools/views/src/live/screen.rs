// SPDX-License-Identifier: MIT OR Apache-2.0

//! Shares a terminal of any size among the header, the page and the keys.

use super::line::{ACCENT, BAD, BOLD, DIM, INVERSE, Line, PLAIN, WARNING};
use super::{Page, Scene, State, View, pages};

impl View {
    /// The screen: `height` lines of `width` columns.
    pub fn draw(&mut self, scene: &Scene<'_>, width: usize, height: usize) -> Vec<Line> {
        let mut lines = self.top(scene, width, height);
        let bottom = [self.notice(scene), Some(self.keys(scene, width))];
        let bottom: Vec<_> = bottom.into_iter().flatten().collect();
        let end = height.saturating_sub(bottom.len());
        let room = end.saturating_sub(lines.len());
        lines.extend(match self.page {
            Page::Functions | Page::Processes | Page::Threads => self.table(width, room),
            Page::Counters => self.scrolled(scene.trends.lines(width), room),
            Page::Memory => {
                let text = match scene.memory {
                    Ok(history) => pages::memory(history, room),
                    Err(reason) => pages::wrapped(reason, width),
                };
                self.scrolled(text, room)
            }
            Page::Books => {
                let text = format!("{}\n{}", self.books, scene.warnings.join("\n"));
                self.scrolled(pages::wrapped(&text, width), room)
            }
            Page::Help => self.scrolled(pages::help(width), room),
        });
        lines.resize(end.max(1), Line::default());
        lines.extend(bottom);
        let lines = lines.into_iter().take(height);
        lines.map(|line| line.fitted(width)).collect()
    }

    /// A page that needs the room, like a low terminal, gets only the start of the header.
    fn top(&self, scene: &Scene<'_>, width: usize, height: usize) -> Vec<Line> {
        let header = &self.header;
        let mut lines = vec![
            header.title(self.all, &scene.state, width),
            header.samples(),
        ];
        if height >= 16 && !matches!(self.page, Page::Memory | Page::Help) {
            lines.extend([header.time(), header.busiest()]);
            lines.extend(header.cpus(width, height / 8));
            if height >= 22 && self.page != Page::Counters {
                lines.extend(scene.trends.lines(width).into_iter().take(height / 11));
            }
        }
        lines.extend((height >= 16).then(Line::default));
        lines.push(self.tabs(width));
        lines
    }

    fn tabs(&self, width: usize) -> Line {
        let tab = |(number, page): (u8, Page)| match page == self.page {
            true => Line::new(ACCENT.invert(), format!(" {number} {page:?} ")),
            false if width < 68 => Line::new(ACCENT, format!(" {number} ")),
            false => Line::new(ACCENT, format!(" {number}")).with(PLAIN, format!(" {page:?} ")),
        };
        let tabs = (1..).zip(Page::TABS).map(tab);
        tabs.fold(Line::default(), Line::then)
    }

    fn table(&mut self, width: usize, room: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        let names: Vec<_> = self.subjects().map(|subject| subject.name()).collect();
        if let [outer @ .., name] = &names[..] {
            let owner = outer.first().filter(|_| self.page != Page::Functions);
            let owner = owner.map_or(String::new(), |owner| format!(" in {owner}"));
            let figures = Line::new(PLAIN, format!("{owner}  {}", self.listing.caption));
            let name = Line::new(BOLD, format!(" {name}"));
            let fit = name
                .width()
                .min(width.saturating_sub(figures.width()).max(width / 2));
            lines.push(name.fitted(fit).then(figures));
        }
        lines.push(self.listing.heading(self.sort, width));
        self.room = room.saturating_sub(lines.len());

        let (rows, cursor) = self.rows();
        let scroll = self.level.scroll.min(rows.len().saturating_sub(self.room));
        let scroll = scroll.max((cursor + 1).saturating_sub(self.room));
        let scroll = scroll.min(cursor);
        let shown = rows.iter().enumerate().skip(scroll).take(self.room);
        lines.extend(
            shown.map(|(index, row)| match self.listing.line(row, width) {
                line if index == cursor => line.restyled(INVERSE),
                line => line,
            }),
        );
        if rows.is_empty() {
            let reason = match self.level.filter.is_empty() {
                true => " Nothing here was sampled in this time.",
                false => " Nothing matches the filter.",
            };
            lines.push(Line::new(DIM, reason));
        }
        self.level.scroll = scroll;
        lines
    }

    fn scrolled(&mut self, mut lines: Vec<Line>, room: usize) -> Vec<Line> {
        self.room = room;
        self.level.scroll = self.level.scroll.min(lines.len().saturating_sub(room));
        lines.split_off(self.level.scroll)
    }

    /// The one thing that the user most needs to know.
    fn notice(&self, scene: &Scene<'_>) -> Option<Line> {
        let notes = || self.notes.iter().chain(scene.warnings);
        match &scene.state {
            _ if !scene.message.is_empty() => Some(Line::new(BOLD, format!(" {}", scene.message))),
            State::Waiting(reason) => Some(Line::new(BAD, format!(" {reason}"))),
            _ if self.page == Page::Books => None,
            _ => notes()
                .next()
                .map(|note| Line::new(WARNING, format!(" See 6 Books: {note}"))),
        }
    }

    fn keys(&self, scene: &Scene<'_>, width: usize) -> Line {
        let filter = &self.level.filter;
        if self.typing {
            let line = Line::new(BOLD, " Filter: ").with(PLAIN, filter);
            let line = line.with(INVERSE, " ");
            return line.with(DIM, "  Enter keeps it, Esc clears it");
        }
        let is_table = self.page.is_table();
        let is_calls = self.page == Page::Functions || !self.trail.is_empty();
        let is_paused = scene.state == State::Paused;
        let keys = [
            (!filter.is_empty(), "Esc", format!("clears “{filter}”")),
            (
                filter.is_empty() && !self.trail.is_empty(),
                "Esc",
                "back".into(),
            ),
            (!is_table, "↑↓", "scroll".into()),
            (
                is_table,
                "Enter",
                if is_calls { "callers" } else { "functions" }.into(),
            ),
            (is_table, "/", "filter".into()),
            (is_table, "s", "sort".into()),
            (
                true,
                "Space",
                if is_paused { "go on" } else { "pause" }.into(),
            ),
            (true, "w", "save".into()),
            (true, "r", "reset".into()),
            (
                true,
                "a",
                if self.all { "recent" } else { "all time" }.into(),
            ),
        ];
        let hint = |key: &str, effect: &str| {
            Line::new(ACCENT.bold(), format!(" {key} ")).with(PLAIN, format!("{effect} "))
        };
        let last = hint("?", "help").then(hint("q", "quit"));
        let mut line = Line::default();
        for (_, key, effect) in keys.iter().filter(|(applies, ..)| *applies) {
            let hint = hint(key, effect);
            if line.width() + hint.width() + last.width() > width {
                break;
            }
            line = line.then(hint);
        }
        line.then(last)
    }
}
