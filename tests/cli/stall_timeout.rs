//! The `stall` config key.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener};
use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn a_stall_timeout_of_zero_disables_the_limit() {
    let env = TestEnvironment::with_replies([make_read_call("app.py"), make_text_reply("It adds.")]);
    env.write_config("stall = 0");
    env.run_cli(&["ask", "What does it do?"]).assert_exit_code(0).assert_stdout_contains("It adds.");
}

/// Serves one request with reasoning chunks for `duration`, and then an answer. Returns the port.
fn start_reasoning_model(duration: Duration) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || -> io::Result<()> {
        let (mut stream, _) = listener.accept()?;
        let mut request_stream = stream.try_clone()?;
        std::thread::spawn(move || io::copy(&mut request_stream, &mut io::sink()));
        let format_chunk = |choice: Value| format!("data: {}\n\n", json!({ "id": "x", "choices": [choice] }));
        let started_at = Instant::now();
        std::thread::sleep(Duration::from_millis(200));
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
        while started_at.elapsed() < duration {
            stream
                .write_all(format_chunk(json!({ "index": 0, "delta": { "reasoning_content": "Hm." } })).as_bytes())?;
            std::thread::sleep(Duration::from_millis(200));
        }
        let answer = format_chunk(json!({ "index": 0, "delta": { "content": "It adds." }, "finish_reason": "stop" }));
        write!(stream, "{answer}data: [DONE]\n\n")?;
        stream.shutdown(Shutdown::Write)
    });
    port
}

/// `stall_timeout_stops_the_job_except_during_a_command` is the control, with a request that gets no data.
#[test]
fn a_reasoning_stream_is_activity() {
    let env = TestEnvironment::new();
    let port = start_reasoning_model(Duration::from_secs(14));
    env.edit_kimi_config(|config| config.replace(&format!(":{}/", env.model.get_port()), &format!(":{port}/")));
    env.write_config("stall = '12s'");
    env.run_cli(&["ask", "What does it do?"]).assert_exit_code(0).assert_stdout_contains("It adds.");
}
