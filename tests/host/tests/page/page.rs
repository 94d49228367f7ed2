// SPDX-License-Identifier: MIT OR Apache-2.0

//! A page in a browser, worked with the mouse and the keyboard and read from what it shows.

use std::{fs, thread};

use rprof_tests::browser::SharedBrowser;
use rprof_tests::{Board, run};
use serde_json::{Value, json};

/// The height of a row of the flame graph.
const ROW: f64 = 19.0;

pub(crate) struct Page {
    pub(crate) browser: SharedBrowser,
    pub(crate) folder: Board,
}

impl Page {
    pub(crate) fn of(recording: &[u8]) -> Self {
        Self::with_filters(recording, &[])
    }

    /// Opens the page that is written with the command-line options `filters`.
    pub(crate) fn with_filters(recording: &[u8], filters: &[&str]) -> Self {
        let mut page = Self {
            browser: SharedBrowser::lock(),
            folder: Board::new("arm64"),
        };
        page.set_width(1366);
        (page.browser).call("Emulation.setEmulatedMedia", json!({"features": []}));
        page.write_and_open(recording, filters);
        page
    }

    /// Goes on to the page of another recording.
    pub(crate) fn show(&mut self, recording: &[u8]) {
        self.assert_quiet();
        self.write_and_open(recording, &[]);
    }

    fn write_and_open(&mut self, recording: &[u8], filters: &[&str]) {
        fs::write(self.folder.path("run.rprof"), recording).unwrap();
        let arguments = ["report", "run.rprof", "--html", "-o", "run.html"];
        run(self.folder.rprof(&arguments).args(filters));
        self.browser.open(&self.folder.path("run.html"));
    }

    /// Sets the viewport's width in CSS pixels.
    pub(crate) fn set_width(&mut self, width: u32) {
        let metrics =
            json!({"width": width, "height": 600, "deviceScaleFactor": 1, "mobile": false});
        self.browser
            .call("Emulation.setDeviceMetricsOverride", metrics);
        self.browser.settle();
    }

    pub(crate) fn get_string(&mut self, expression: &str) -> String {
        serde_json::from_value(self.browser.evaluate(expression)).unwrap()
    }

    /// Loads `url` as a new document, even if only its fragment differs from the current one's.
    pub(crate) fn open_url(&mut self, url: &str) {
        for url in ["about:blank", url] {
            self.assert_quiet();
            self.browser
                .load_document("Page.navigate", json!({"url": url}));
        }
    }

    /// Moves by `offset` through the history entries of the current document.
    pub(crate) fn traverse_history(&mut self, offset: i32) {
        self.browser.evaluate(&format!(
            "new Promise(resolve => {{ onpopstate = () => resolve(); history.go({offset}); }})"
        ));
        self.browser.settle();
    }

    /// One cell of each visible row of `table`.
    pub(crate) fn get_column(&mut self, table: &str, index: usize) -> Vec<String> {
        let rows = self.rows(table).into_iter();
        rows.map(|mut row| row.remove(index)).collect()
    }

    /// The name and the TID in each thread's lane.
    pub(crate) fn list_threads(&mut self) -> Vec<String> {
        let labels = self.texts(".lane:has(.tid) :is(.name, .tid)");
        labels.chunks(2).map(<[_]>::concat).collect()
    }

    /// The percentage beside the lane whose label contains `name`.
    pub(crate) fn get_activity(&mut self, name: &str) -> String {
        self.get_string(&format!(
            "{}.find(label => label.title.includes({})).lastChild.textContent",
            showing(".lane button"),
            json!(name)
        ))
    }

    /// `report --json` of the same recording.
    pub(crate) fn report(&self, filters: &[&str]) -> Value {
        let mut command = self.folder.rprof(&["report", "run.rprof", "--json"]);
        serde_json::from_str(&run(command.args(filters))).unwrap()
    }

    /// The text of each element that shows.
    pub(crate) fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("{}.map(it => it.textContent)", showing(selector));
        serde_json::from_value(self.browser.evaluate(&script)).unwrap()
    }

    pub(crate) fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    /// The cells of each row that shows.
    pub(crate) fn rows(&mut self, table: &str) -> Vec<Vec<String>> {
        let rows = showing(&format!("{table} tbody tr"));
        let script = format!("{rows}.map(row => [...row.cells].map(it => it.textContent))");
        serde_json::from_value(self.browser.evaluate(&script)).unwrap()
    }

    /// The left, top, width and height of the first element that shows with `text` in it.
    #[track_caller]
    fn place(&mut self, selector: &str, text: &str) -> [f64; 4] {
        let script = format!(
            "(it => (it.scrollIntoView({{block: 'nearest'}}), it.getBoundingClientRect().toJSON()))\
             ({}.find(it => it.textContent.includes({})))",
            showing(selector),
            json!(text)
        );
        let place = self.browser.evaluate(&script);
        ["left", "top", "width", "height"].map(|side| place[side].as_f64().unwrap())
    }

    fn mouse(&mut self, kind: &str, (x, y): (f64, f64), button: &str) {
        let event = json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1});
        self.browser.call("Input.dispatchMouseEvent", event);
    }

    fn press_and_release(&mut self, from: (f64, f64), to: (f64, f64)) {
        self.mouse("mousePressed", from, "left");
        self.mouse("mouseMoved", to, "left");
        self.mouse("mouseReleased", to, "left");
        self.browser.settle();
    }

    #[track_caller]
    pub(crate) fn click(&mut self, selector: &str, text: &str) {
        let [left, top, width, height] = self.place(selector, text);
        let middle = (left + width / 2.0, top + height / 2.0);
        self.press_and_release(middle, middle);
    }

    pub(crate) fn tab(&mut self, name: &str) {
        self.click("[role=tab]", name);
    }

    /// Drags from one share of the timeline's width to another.
    pub(crate) fn drag(&mut self, from: f64, to: f64) {
        let [left, top, width, _] = self.place("#surface", "");
        let at = |share: f64| (left + share * width, top + 5.0);
        self.press_and_release(at(from), at(to));
    }

    pub(crate) fn key(&mut self, key: &str) {
        // The browser's default actions depend on the key code and the text.
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "ArrowDown" => (40, ""),
            _ => (0, ""),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.browser.call("Input.dispatchKeyEvent", event);
        }
        self.browser.settle();
    }

    pub(crate) fn type_text(&mut self, text: &str) {
        self.browser.call("Input.insertText", json!({"text": text}));
        self.browser.settle();
    }

    /// Replaces the text of the time field, and presses Enter.
    pub(crate) fn enter_time(&mut self, text: &str) {
        self.browser.evaluate("time.focus(), time.select()");
        self.type_text(text);
        self.key("Enter");
    }

    /// Selects the next option of the `<select>` that has this `id`.
    pub(crate) fn select_next_option(&mut self, id: &str) {
        self.browser
            .evaluate(&format!("document.getElementById('{id}').focus()"));
        self.key("ArrowDown");
    }

    /// Touches the middle of the first visible match of `selector`, `y` pixels below its top.
    pub(crate) fn tap_element(&mut self, selector: &str, y: f64) {
        let [left, top, width, _] = self.place(selector, "");
        let point = json!({"x": left + width / 2.0, "y": top + y});
        for (kind, points) in [("touchStart", json!([point])), ("touchEnd", json!([]))] {
            let event = json!({"type": kind, "touchPoints": points});
            self.browser.call("Input.dispatchTouchEvent", event);
        }
        self.browser.settle();
    }

    /// Repaints the flame graph, and returns the texts that it draws.
    pub(crate) fn capture_flame_labels(&mut self) -> Vec<String> {
        let labels = self.browser.evaluate(
            "(() => {
                const labels = [];
                boxes.getContext('2d').fillText = text => labels.push(text);
                document.getElementById('flame-scroller').dispatchEvent(new Event('scroll'));
                delete boxes.getContext('2d').fillText;
                return labels;
            })()",
        );
        serde_json::from_value(labels).unwrap()
    }

    pub(crate) fn search(&mut self, text: &str) {
        self.click("h1", "");
        self.key("/");
        self.type_text(text);
    }

    /// The tooltip at a share of the flame graph's width, in one of its rows.
    pub(crate) fn flame(&mut self, share: f64, row: u32) -> Vec<String> {
        let place = self.in_flame(share, row);
        self.tip(place)
    }

    pub(crate) fn zoom(&mut self, share: f64, row: u32) {
        let place = self.in_flame(share, row);
        self.press_and_release(place, place);
    }

    /// The tooltip at a share of the width of the lane that has this name.
    pub(crate) fn lane(&mut self, name: &str, share: f64) -> Vec<String> {
        let [_, top, _, height] = self.place("#lanes .lane", name);
        let [left, _, width, _] = self.place("#surface", "");
        self.tip((left + share * width, top + height / 2.0))
    }

    /// The colour that is painted at a share of the flame graph's width, in one of its rows.
    pub(crate) fn paint(&mut self, share: f64, row: u32) -> Value {
        let y = f64::from(row) * ROW + 1.0;
        self.browser.evaluate(&format!(
            "[...boxes.getContext('2d', {{willReadFrequently: true}})\
             .getImageData({share} * boxes.width, {y}, 1, 1).data]"
        ))
    }

    fn in_flame(&mut self, share: f64, row: u32) -> (f64, f64) {
        let [left, top, width, _] = self.place("#boxes", "");
        (left + share * width, top + (f64::from(row) + 0.5) * ROW)
    }

    fn tip(&mut self, place: (f64, f64)) -> Vec<String> {
        self.mouse("mouseMoved", place, "none");
        self.browser.settle();
        self.texts("#tip > *")
    }

    /// Nothing has been thrown, refused or fetched.
    fn assert_quiet(&self) {
        for event in &self.browser.events {
            let details = &event["params"];
            let url = details["request"]["url"].as_str().unwrap_or("data:");
            let is_own = url.starts_with("data:") || url.ends_with("/run.html");
            let is_error = event["method"] == "Runtime.exceptionThrown"
                || details["entry"]["level"] == "error";
            assert!(is_own && !is_error, "{event}");
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.assert_quiet();
        }
    }
}

fn showing(selector: &str) -> String {
    let selector = json!(selector);
    format!("[...document.querySelectorAll({selector})].filter(it => it.checkVisibility())")
}
