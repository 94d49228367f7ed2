// SPDX-License-Identifier: MIT OR Apache-2.0

//! Takes over the terminal, draws on it, and gives it back as it was.

use std::io::{self, Write};
use std::sync::mpsc::SyncSender;
use std::{panic, process, thread};

use anstream::{AutoStream, ColorChoice};
use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::terminal::{
    self, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{event, execute, queue};
use rprof_views::live::Line;

use super::Event;

pub(super) struct Terminal {
    coloured: bool,
    /// What each row shows.
    rows: Vec<String>,
}

impl Terminal {
    /// Keys and changes of size go to `events`.
    pub(super) fn open(events: SyncSender<Event>) -> io::Result<Self> {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            process::exit(101);
        }));
        terminal::enable_raw_mode()?;
        let terminal = Self {
            coloured: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            rows: Vec::new(),
        };
        execute!(io::stdout(), EnterAlternateScreen, DisableLineWrap, Hide)?;
        thread::spawn(move || {
            while event::read().is_ok_and(|it| events.send(Event::Terminal(it)).is_ok()) {}
            events.send(Event::Hangup).ok();
        });
        Ok(terminal)
    }

    /// Makes the next drawing a whole one.
    pub(super) fn forget(&mut self) {
        self.rows.clear();
    }

    /// Sends the rows that have changed, of those that `screen` gives for a width and a height.
    pub(super) fn draw(
        &mut self,
        screen: impl FnOnce(usize, usize) -> Vec<Line>,
    ) -> io::Result<()> {
        let (width, height) = match terminal::size() {
            Ok((width @ 1.., height @ 1..)) => (width, height),
            // A serial console has no size until `stty` gives it one.
            _ => (80, 24),
        };
        self.rows.resize(height.into(), String::new());
        let (lines, mut out) = (screen(width.into(), height.into()), Vec::new());
        for ((number, line), row) in (0..).zip(lines).zip(&mut self.rows) {
            let text = line.render(self.coloured);
            if text != *row {
                queue!(out, MoveTo(0, number))?;
                out.extend(text.as_bytes());
                *row = text;
            }
        }
        io::stdout().write_all(&out)?;
        io::stdout().flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    // The terminal may have gone.
    let _ = execute!(io::stdout(), Show, EnableLineWrap, LeaveAlternateScreen);
    let _ = terminal::disable_raw_mode();
}
