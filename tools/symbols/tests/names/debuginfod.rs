// SPDX-License-Identifier: MIT OR Apache-2.0

//! Files from debuginfod, which a server of the test's own stands in for.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use rprof_symbols::{Debuginfod, Identity, Library, Missing, Sources, Warning};

use crate::fixture::{Folder, assert_inlined};

/// Answers requests on loopback. Returns the URL, and the head of each request.
fn serve(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "http://localhost:{}/",
        listener.local_addr().unwrap().port()
    );
    let (log, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request[0].split(' ').nth(1).unwrap();
            log.send(request.join("\n")).ok();
            client.write_all(&answer(path)).ok();
        }
    });
    (url, requests)
}

fn response(status: u16, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

fn library(folder: &Folder, servers: &[&str]) -> Library {
    create_library(folder, &servers.join(" "), &[])
}

/// Creates a library for `DEBUGINFOD_URLS=urls` and these other variables.
fn create_library(directory: &Folder, urls: &str, variables: &[(&str, &str)]) -> Library {
    let variables = [variables, &[("DEBUGINFOD_URLS", urls)]].concat();
    Library::new(Sources {
        cache: Some(directory.path("tree")),
        debuginfod: Debuginfod::from_variables(|name| {
            let variable = variables.iter().find(|(key, _)| *key == name);
            variable.map(|(_, value)| value.to_string())
        }),
        ..Sources::default()
    })
}

#[track_caller]
fn request_missing_file(library: &Library, build_id_byte: u8) {
    let identity = Identity {
        build_id: vec![build_id_byte; 20],
        ..Identity::default()
    };
    assert_eq!(library.object(&identity).err(), Some(Missing::NotFound));
}

#[test]
fn files_are_fetched_once() {
    let folder = Folder::with_library("aarch64", "");
    let (stripped, debug) = (folder.read("stripped"), folder.read("debug"));
    let (empty, _) = serve(|_| response(404, b""));
    let (url, requests) = serve(move |path| match path.ends_with("/debuginfo") {
        true => response(200, &debug),
        false => response(200, &stripped),
    });
    let host = folder.labels("full")["host"];
    for _ in 0..2 {
        let library = library(&folder, &[&empty, &url]);
        let object = library.object(&folder.identity("stripped")).unwrap();
        assert_inlined(&object, host);
        assert!(object.fde(host.address).is_some());
        assert_eq!(library.warnings(), []);
    }
    let id = folder.build_id("full");
    let expected = ["debuginfo", "executable"].map(|kind| format!("/buildid/{id}/{kind}"));
    let get_path = |request: String| request.split(' ').nth(1).unwrap().to_owned();
    assert_eq!(Vec::from_iter(requests.try_iter().map(get_path)), expected);
}

#[test]
fn another_build_is_neither_used_nor_kept() {
    let folder = Folder::with_library("x86_64", "");
    let other = Folder::with_library("x86_64", "-DVARIANT=4").read("full");
    let (url, _) = serve(move |_| response(200, &other));
    let outcome = library(&folder, &[&url]).object(&folder.identity("stripped"));
    assert!(matches!(outcome, Err(Missing::Mismatch { .. })));
    assert_eq!(folder.sh("find tree -type f"), "");
}

#[test]
fn a_failing_file_is_retried_and_does_not_disable_the_server() {
    let directory = Folder::with_library("x86_64", "");
    let complete = response(200, &directory.read("full"));
    let mut failing = directory.identity("stripped");
    failing.build_id[0] ^= 1;
    for failure in [response(503, b""), complete[..5000].to_vec()] {
        let (complete, build_id) = (complete.clone(), directory.build_id("full"));
        let (url, requests) = serve(move |path| {
            let response = if path.contains(&build_id) {
                &complete
            } else {
                &failure
            };
            response.clone()
        });
        directory.sh("rm -r tree; mkdir tree");
        let library = library(&directory, &[&url]);
        assert_eq!(library.object(&failing).err(), Some(Missing::NotFound));
        // Three attempts at each of the two kinds of file.
        assert_eq!(requests.try_iter().count(), 6);
        assert_eq!(directory.sh("find tree -type f"), "");
        assert!(library.object(&directory.identity("stripped")).is_ok());
        assert!(matches!(library.warnings()[..], [Warning::Server { .. }]));
    }
}

#[test]
fn a_server_that_does_not_speak_http_is_suspended_after_the_retry_limit() {
    let directory = Folder::new("x86_64");
    for (limit, expected) in [("", 3), ("0", 1), ("4", 5)] {
        let (url, requests) = serve(|_| b"nonsense".into());
        let library = create_library(&directory, &url, &[("DEBUGINFOD_RETRY_LIMIT", limit)]);
        request_missing_file(&library, 1);
        request_missing_file(&library, 2);
        assert!(matches!(library.warnings()[..], [Warning::Server { .. }]));
        assert_eq!(requests.try_iter().count(), expected);
    }
}

#[test]
fn a_miss_is_remembered_for_each_server_until_it_expires() {
    let directory = Folder::new("x86_64");
    let [first, second] = [(); 2].map(|()| serve(|_| response(404, b"")));
    let count_requests = |(url, requests): &(String, mpsc::Receiver<String>)| {
        request_missing_file(&library(&directory, &[url]), 1);
        requests.try_iter().count()
    };
    assert_eq!([&first, &first, &second].map(count_requests), [2, 0, 2]);
    directory.sh("find tree -type f -exec touch -d '11 minutes ago' {} +");
    assert_eq!(count_requests(&first), 2);
    assert_eq!(directory.sh("find tree -type f").lines().count(), 2);
}

#[test]
fn policy_tags_and_duplicates_are_not_servers() {
    let (url, requests) = serve(|_| response(403, b""));
    let urls = format!(
        "ima:enforcing {url} ima:ignore {}",
        url.trim_end_matches('/')
    );
    let directory = Folder::new("x86_64");
    let library = create_library(&directory, &urls, &[]);
    request_missing_file(&library, 1);
    assert_eq!(requests.try_iter().count(), 2);
    assert!(matches!(library.warnings()[..], [Warning::Server { .. }]));
}

#[test]
fn a_file_url_is_a_directory_and_the_cache_path_gets_its_files() {
    let directory = Folder::with_library("x86_64", "");
    let build_id = directory.build_id("full");
    directory.sh(&format!(
        "install -D full 'a b/buildid/{build_id}/debuginfo'"
    ));
    let url = format!("file://{}", directory.path("a%20b").display());
    let cache = directory.path("shared-cache");
    for _ in 0..2 {
        let variables = [("DEBUGINFOD_CACHE_PATH", cache.to_str().unwrap())];
        let library = create_library(&directory, &url, &variables);
        let object = library.object(&directory.identity("stripped")).unwrap();
        assert_inlined(&object, directory.labels("full")["host"]);
        directory.sh("rm -rf 'a b'");
    }
    assert!(cache.join(build_id).join("debuginfo").exists());
}

#[test]
fn headers_and_credentials_follow_a_redirect_only_within_the_origin() {
    let directory = Folder::new("x86_64");
    let redirect = |location: &str| {
        format!("HTTP/1.1 302 \r\nConnection: close\r\nLocation: {location}\r\n\r\n").into_bytes()
    };
    let (other_url, other_requests) = serve(|_| response(404, b""));
    let (url, requests) = serve(move |path| {
        redirect(if path == "/moved" {
            &other_url
        } else {
            "/moved"
        })
    });
    let headers = directory.path("headers");
    std::fs::write(&headers, "\u{feff}X-Token : t0ken\r\n \r\n").unwrap();
    let variables = [("DEBUGINFOD_HEADERS_FILE", headers.to_str().unwrap())];
    let library = create_library(&directory, &url.replace("//", "//me:a%2Fb@"), &variables);
    request_missing_file(&library, 1);
    assert_eq!(library.warnings(), []);
    for header in ["x-token: t0ken", "authorization: Basic bWU6YS9i"] {
        let has_header = |request: String| request.lines().any(|line| line == header);
        assert!(
            [(); 2]
                .map(|()| requests.try_recv().unwrap())
                .into_iter()
                .all(has_header)
        );
        assert!(!has_header(other_requests.try_recv().unwrap()));
    }
}

#[test]
fn a_file_above_the_maximum_size_is_rejected() {
    let directory = Folder::with_library("x86_64", "");
    let file = directory.read("full");
    let unsized_response = [b"HTTP/1.1 200 \r\nConnection: close\r\n\r\n", &*file].concat();
    for answer in [response(200, &file), unsized_response] {
        let (url, requests) = serve(move |_| answer.clone());
        for (max_size, is_accepted) in [(file.len() - 1, false), (file.len(), true)] {
            directory.sh("rm -rf tree");
            let variables = [("DEBUGINFOD_MAXSIZE", &*max_size.to_string())];
            let library = create_library(&directory, &url, &variables);
            assert_eq!(
                library.object(&directory.identity("stripped")).is_ok(),
                is_accepted
            );
            let warnings = format!("{:?}", library.warnings());
            assert_eq!(warnings.contains("DEBUGINFOD_MAXSIZE"), !is_accepted);
            let request = requests.try_iter().last().unwrap();
            assert!(request.contains(&format!("x-debuginfod-maxsize: {max_size}")));
        }
    }
}

#[test]
fn a_silent_server_is_left_at_either_time_limit() {
    let directory = Folder::new("x86_64");
    // It never accepts, so connections stay in its backlog.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = listener.local_addr().unwrap().to_string();
    for variable in ["DEBUGINFOD_TIMEOUT", "DEBUGINFOD_MAXTIME"] {
        let library = create_library(&directory, &url, &[(variable, "1")]);
        request_missing_file(&library, 1);
        let warnings = format!("{:?}", library.warnings());
        assert!(warnings.contains(variable), "{warnings}");
    }
}
