//! The playground's guards, on requests that never leave the process.

use std::time::Duration;

use fenceline::serve::{MAX_BODY_BYTES, Playground};
use oxhttp::model::{Body, Request};
use serde_json::json;

const OWN: [(&str, &str); 2] = [("host", "localhost:7878"), ("content-type", "application/json")];
const TEST: &str = "global x\nthread { st [x], 1 }\nthread { ld r0, [x] }\nallowed r0 == 1\n";

fn ask_within(
    timeout: Duration,
    path: &str,
    headers: &[(&str, &str)],
    body: Option<String>,
) -> (u16, String) {
    let request = Request::builder().uri(path).method(if body.is_some() { "POST" } else { "GET" });
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let response = Playground::new(7878, timeout)
        .answer(&mut request.body(Body::from(body.unwrap_or_default())).unwrap());
    assert!(
        response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'")
    );
    (response.status().as_u16(), response.into_body().to_string().unwrap())
}

fn ask(path: &str, headers: &[(&str, &str)], body: Option<String>) -> (u16, String) {
    ask_within(Duration::from_secs(600), path, headers, body)
}

fn update(test: &str, name: &str, text: Option<&str>) -> Option<String> {
    Some(json!({"test": test, "model": {"name": name, "text": text}}).to_string())
}

#[test]
fn only_its_own_host_and_origin_are_answered() {
    assert_eq!(ask("/", &[("host", "127.0.0.1:7878")], None).0, 200);
    assert_eq!(ask("/", &[], None).0, 403);
    for host in ["site.invalid:7878", "localhost.site.invalid:7878", "localhost:7879", "localhost"] {
        assert_eq!(ask("/", &[("host", host)], None).0, 403, "{host}");
    }
    for (origin, status) in [
        ("http://localhost:7878", 200),
        ("http://site.invalid", 403),
        ("http://localhost:1", 403),
        ("null", 403),
    ] {
        assert_eq!(
            ask("/check", &[OWN[0], OWN[1], ("origin", origin)], update(TEST, "", None)).0,
            status,
            "{origin}"
        );
    }
    assert_eq!(ask("/check", &[OWN[0], ("content-type", "text/plain")], update(TEST, "", None)).0, 415);
}

#[test]
fn no_request_makes_it_read_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("private.cat");
    std::fs::write(&file, "acyclic po as Private").unwrap();
    let file = file.to_str().unwrap();
    for path in [file, "/../Cargo.toml", "/Cargo.toml"] {
        assert_eq!(ask(path, &OWN, None).0, 404, "{path}");
    }
    for (body, complaint) in [
        (update(TEST, file, None), "no bundled model"),
        (update(&format!("model \"{file}\"\n{TEST}"), "", None), "no bundled model"),
        (update(TEST, file, Some(&format!("include \"{file}\""))), "cannot find"),
        (update(TEST, "Cargo.toml", Some("include \"models/sc.cat\"")), "cannot find"),
    ] {
        let (_, page) = ask("/check", &OWN, body);
        assert!(page.contains(complaint), "{page}");
    }
    assert!(ask("/check", &OWN, update(TEST, "", Some("include \"sc.cat\""))).1.contains("allowed"));
}

#[test]
fn size_and_time_are_bounded() {
    let padded = format!("{TEST}{}", " ".repeat(MAX_BODY_BYTES as usize));
    assert_eq!(ask("/check", &OWN, update(&padded, "", None)).0, 413);
    assert_eq!(ask("/check", &OWN, Some("{".to_owned())).0, 400);
    let (_, page) = ask_within(Duration::ZERO, "/check", &OWN, update(TEST, "", None));
    assert!(page.contains("the time-out passed") || page.contains("too long"), "{page}");
}
