// SPDX-License-Identifier: MIT OR Apache-2.0

//! Drives headless Chromium through its DevTools protocol, on a pipe and with no network.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::checkout;
use crate::fixture::exit;

/// The protocol's pipe is descriptors 3 and 4. `timeout` ends a browser that hangs, and with it
/// the wait for its answer.
const LAUNCH: &str = r#"exec timeout 900 "$0" chromium-headless-shell "$@" 3<&0 4>&1 >/dev/null"#;
const LOG: &str = "errors.log";
const OPTIONS: [&str; 7] = [
    "--remote-debugging-pipe",
    // Its sandbox cannot start inside the SDK's, and it opens only what a test has written.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,900",
];

/// A browser with one tab.
pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    tab: Option<Value>,
    calls: u64,
    /// The events so far.
    pub events: Vec<Value>,
    profile: TempDir,
}

impl Browser {
    /// Starts the browser.
    pub fn start() -> Self {
        let profile = TempDir::new().expect("a temporary folder");
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH]);
        command.arg(checkout("scripts/peer")).args(OPTIONS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        for bus in ["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"] {
            command.env(bus, "disabled:");
        }
        command.stderr(File::create(profile.path().join(LOG)).expect("the log is made"));
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().expect("scripts/peer starts");
        let mut browser = Self {
            answers: BufReader::new(child.stdout.take().expect("a pipe")),
            child,
            tab: None,
            calls: 0,
            events: Vec::new(),
            profile,
        };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let tab = json!({"targetId": target["targetId"], "flatten": true});
        browser.tab = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Calls a method of the protocol, and returns its result.
    #[track_caller]
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.clone();
        }
        let pipe = self.child.stdin.as_mut().expect("a pipe");
        (pipe.write_all(format!("{call}\0").as_bytes())).expect("the browser listens");
        loop {
            let mut message = self.next();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{call}: {message}");
                return message["result"].take();
            }
        }
    }

    /// Opens a file, and waits until it has been painted.
    pub fn open(&mut self, page: &Path) {
        let url = format!("file://{}", page.display());
        self.load_document("Page.navigate", json!({"url": url}));
    }

    /// Calls a `method` that loads a new document, and waits until that has been painted.
    pub fn load_document(&mut self, method: &str, parameters: Value) {
        self.events.clear();
        self.call(method, parameters);
        while !(self.events.iter()).any(|event| event["method"] == "Page.loadEventFired") {
            self.next();
        }
        self.settle();
    }

    /// The value of a JavaScript expression, or of its promise.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let call = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", call);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    /// Waits until what has happened so far has been painted.
    pub fn settle(&mut self) {
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))");
    }

    fn next(&mut self) -> Value {
        let mut bytes = Vec::new();
        (self.answers.read_until(0, &mut bytes)).expect("the pipe is read");
        let log = || fs::read_to_string(self.profile.path().join(LOG)).unwrap_or_default();
        assert_eq!(bytes.pop(), Some(0), "the browser has ended:\n{}", log());
        let message: Value = serde_json::from_slice(&bytes).expect("the browser speaks JSON");
        self.events
            .extend(message["id"].is_null().then(|| message.clone()));
        message
    }
}

impl Drop for Browser {
    /// It ends when its pipe does.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().ok();
    }
}

/// Exclusive use of the one browser that the tests of a binary share.
pub struct SharedBrowser(MutexGuard<'static, Option<Browser>>);

impl SharedBrowser {
    /// Waits until no other test uses the browser, and starts it if it is not running.
    pub fn lock() -> Self {
        static BROWSER: Mutex<Option<Browser>> = Mutex::new(None);
        static EXIT_HANDLER: Once = Once::new();
        // A test that panics leaves the slot empty, which is a valid state.
        let lock_slot = || BROWSER.lock().unwrap_or_else(PoisonError::into_inner);
        EXIT_HANDLER.call_once(|| exit::register_handler(move || drop(lock_slot().take())));
        let mut slot = lock_slot();
        slot.get_or_insert_with(Browser::start).events.clear();
        Self(slot)
    }
}

impl Deref for SharedBrowser {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        self.0.as_ref().expect("the browser is running")
    }
}

impl DerefMut for SharedBrowser {
    fn deref_mut(&mut self) -> &mut Browser {
        self.0.as_mut().expect("the browser is running")
    }
}

impl Drop for SharedBrowser {
    /// After a failure, discards the browser, whose state is unknown.
    fn drop(&mut self) {
        if thread::panicking() {
            *self.0 = None;
        }
    }
}
