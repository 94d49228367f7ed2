// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps the screen up to date, and does what keys ask.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers};
use rprof_analysis::{memory, text};
use rprof_views::live::{Page, Scene, State, Trends, View};

use super::feed::{Control, Wish};
use super::history::History;
use super::terminal::Terminal;
use super::{Display, Event};

/// How much later than due an interval may be before the screen says so.
const SILENCE: Duration = Duration::from_secs(3);
/// New samples are shown only after this many times as long as it last took to add them all up.
const PATIENCE: u32 = 50;

pub(super) struct Interactive {
    terminal: Terminal,
    control: Arc<Control>,
    interval: Duration,
    view: View,
    history: History,
    trends: Trends,
    memory: Option<Result<Box<memory::History>, String>>,
    warnings: Vec<String>,
    waiting: Option<String>,
    /// The answer to the last key.
    message: String,
    last_heard: Instant,
    next_update: Instant,
    in_session: bool,
    finished: bool,
    /// What is to be done about the session once it has ended.
    saving: bool,
    resetting: bool,
}

impl Display for Interactive {
    fn show(&mut self, event: Event) -> Result<bool> {
        match event {
            Event::Began => {
                (self.in_session, self.last_heard, self.waiting) = (true, Instant::now(), None);
            }
            Event::Interval(profile) => {
                (self.last_heard, self.waiting) = (Instant::now(), None);
                self.trends.add(&profile);
                self.history.add(*profile);
                if !self.resetting && (!self.view.all || self.last_heard >= self.next_update) {
                    self.update();
                }
            }
            Event::Ended(recording) => {
                self.in_session = false;
                self.history.end_session(recording);
                self.settle();
            }
            Event::Snapshot(snapshot) => self.memory = Some(snapshot),
            Event::Waiting(reason) => self.waiting = Some(reason),
            Event::Warning(warning) => self.warnings.push(warning),
            Event::Finished => self.finished = true,
            Event::Terminal(event::Event::Key(key)) if !self.press(key) => return Ok(false),
            Event::Terminal(event::Event::Resize(..)) => self.terminal.forget(),
            _ => {}
        }
        // A terminal that has gone is a reason to quit, but not to lose what `-o` is owed.
        Ok(self.draw().is_ok())
    }

    fn is_saving(&self) -> bool {
        self.saving
    }
}

impl Interactive {
    pub(super) fn open(
        control: Arc<Control>,
        events: SyncSender<Event>,
        interval: Duration,
    ) -> Result<Self> {
        let now = Instant::now();
        let mut this = Self {
            terminal: Terminal::open(events).context("cannot use the terminal")?,
            control,
            interval,
            view: View::default(),
            history: History::default(),
            trends: Trends::default(),
            memory: None,
            warnings: Vec::new(),
            waiting: None,
            message: String::new(),
            last_heard: now,
            next_update: now,
            in_session: false,
            finished: false,
            saving: false,
            resetting: false,
        };
        this.update();
        Ok(this)
    }

    fn update(&mut self) {
        let start = Instant::now();
        match self.view.all {
            true => self.view.update(self.history.all()),
            false => self.view.update(&self.history.recent()),
        }
        self.next_update = start + PATIENCE * start.elapsed();
        let wants_maps = self.view.page() == Page::Memory;
        self.control.wants_maps.store(wants_maps, Ordering::Relaxed);
    }

    fn draw(&mut self) -> std::io::Result<()> {
        let silence = self.last_heard.elapsed();
        let state = match &self.waiting {
            _ if self.finished => State::Ended,
            _ if !self.in_session && self.control.wish() == Wish::Pause => State::Paused,
            Some(reason) => State::Waiting(reason.clone()),
            None if silence > self.interval + SILENCE => State::Waiting(format!(
                "nothing has come from the board for {} s",
                silence.as_secs()
            )),
            None => State::Live,
        };
        let scene = Scene {
            memory: match &self.memory {
                Some(Ok(history)) => Ok(history),
                Some(Err(reason)) => Err(reason),
                None if self.in_session => Err("Taking a snapshot of physical memory…"),
                None => Err("Snapshots of physical memory are taken only while sampling."),
            },
            state,
            trends: &self.trends,
            warnings: &self.warnings,
            message: &self.message,
        };
        (self.terminal).draw(|width, height| self.view.draw(&scene, width, height))
    }

    fn say(&mut self, message: impl Into<String>) {
        self.message = message.into();
    }

    /// Saves and resets, if that was asked for. Both take whole sessions, so one may have to end.
    fn settle(&mut self) {
        if self.in_session {
            return self.control.restart();
        }
        if std::mem::take(&mut self.saving) {
            self.say(match self.history.save() {
                Ok(path) => format!("Saved {0}. Read it with: rprof report {0}", path.display()),
                Err(error) => text(format!("Not saved: {error:#}").as_bytes()),
            });
        }
        if std::mem::take(&mut self.resetting) {
            (self.history, self.trends, self.memory) = Default::default();
        }
        self.update();
    }

    /// Returns whether to go on.
    fn press(&mut self, key: KeyEvent) -> bool {
        self.say("");
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            self.terminal.forget();
            return key.code != KeyCode::Char('c');
        }
        let view = &mut self.view;
        match key.code {
            KeyCode::Char(letter) if view.typing => {
                view.filter().push_str(&text(letter.to_string().as_bytes()));
            }
            KeyCode::Backspace if view.typing => drop(view.filter().pop()),
            KeyCode::Enter | KeyCode::Esc if view.typing => {
                view.typing = false;
                if key.code == KeyCode::Esc {
                    view.filter().clear();
                }
            }
            KeyCode::Char('q' | 'Q') => return false,
            KeyCode::Char('/') => view.typing = view.page().is_table(),
            KeyCode::Char('s') => view.sort_by_next(),
            KeyCode::Up | KeyCode::Char('k') => view.step(-1),
            KeyCode::Down | KeyCode::Char('j') => view.step(1),
            KeyCode::PageUp => view.step(-view.screenful()),
            KeyCode::PageDown => view.step(view.screenful()),
            KeyCode::Home => view.step(isize::MIN),
            KeyCode::End => view.step(isize::MAX),
            KeyCode::Char(' ' | 'p') => self.control.set(match self.control.wish() {
                Wish::Pause => Wish::Sample,
                _ => Wish::Pause,
            }),
            KeyCode::Char('w') => {
                self.say("Saving…");
                self.saving = true;
                self.settle();
            }
            KeyCode::Char('r') => {
                self.resetting = true;
                self.settle();
            }
            code if !view.typing && navigate(view, code) => self.update(),
            _ => {}
        }
        // Time spent paused is no silence.
        if !self.in_session {
            self.last_heard = Instant::now();
        }
        true
    }
}

/// Returns whether the key is one that calls for other figures.
fn navigate(view: &mut View, key: KeyCode) -> bool {
    let tabs = Page::TABS;
    let tab = tabs.iter().position(|&tab| tab == view.page()).unwrap_or(0);
    match key {
        KeyCode::Char(digit @ '1'..='6') => view.turn_to(tabs[digit as usize - '1' as usize]),
        KeyCode::Tab => view.turn_to(tabs[(tab + 1) % tabs.len()]),
        KeyCode::BackTab => view.turn_to(tabs[(tab + tabs.len() - 1) % tabs.len()]),
        KeyCode::Char('?' | 'h') | KeyCode::F(1) if view.page() == Page::Help => view.back(),
        KeyCode::Char('?' | 'h') | KeyCode::F(1) => view.turn_to(Page::Help),
        KeyCode::Char('a') => view.all = !view.all,
        KeyCode::Enter | KeyCode::Right => view.open(),
        KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => view.back(),
        _ => return false,
    }
    true
}
