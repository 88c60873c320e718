//! One JSON value per line. A request carries the protocol version, and a response is a `Result`.
//!
//! A running job or `mcp` server starts whichever binary is now at its own path, so after an upgrade the two ends of a
//! connection can be different versions.

use std::io::{self, BufRead, Write};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use crate::error::{Context, Error, Result};

/// Increment this whenever a request or a response changes.
const PROTOCOL_VERSION: u32 = 13;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    request: T,
}

pub fn encode_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

pub fn write_request(mut writer: impl Write, request: &impl Serialize) -> io::Result<()> {
    writer.write_all(&encode_line(&Envelope { version: PROTOCOL_VERSION, request })?)
}

/// Returns `None` when the peer has closed the connection.
pub async fn read_request<T: DeserializeOwned>(reader: &mut (impl AsyncBufRead + Unpin)) -> Option<Result<T>> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).await.ok()?;
    line.ends_with(b"\n").then(|| decode_request(&line))
}

fn decode_request<T: DeserializeOwned>(line: &[u8]) -> Result<T> {
    let has_current_version = || {
        serde_json::from_slice(line).is_ok_and(|envelope: Envelope<IgnoredAny>| envelope.version == PROTOCOL_VERSION)
    };
    match serde_json::from_slice::<Envelope<T>>(line) {
        Ok(Envelope { version: PROTOCOL_VERSION, request }) => Ok(request),
        Err(error) if has_current_version() => Err(error).with_context("parse the request to the supervisor"),
        _ => Err(Error::not_ready(format!(
            "kimi-companion was replaced by another version while it was running (the supervisor expects protocol \
             version {PROTOCOL_VERSION})."
        ))
        .with_hint("Restart the MCP server or the agent host, or resume the job.")),
    }
}

/// The outer error is a transport error; the inner one is the supervisor's response.
pub fn read_response<T: DeserializeOwned>(reader: &mut impl BufRead) -> io::Result<Result<T>> {
    let mut line = Vec::new();
    if reader.read_until(b'\n', &mut line)? == 0 {
        let message = "the supervisor closed the connection; it was killed, or it is another version of kimi-companion";
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
    }
    Ok(serde_json::from_slice(&line)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorCode;

    #[test]
    fn a_request_of_another_version_is_rejected_with_the_cause() {
        let mut line = Vec::new();
        write_request(&mut line, &"ping").unwrap();
        assert_eq!(decode_request::<String>(&line).unwrap(), "ping");
        assert_eq!(decode_request::<u32>(&line).unwrap_err().code, ErrorCode::System);
        for line in [r#"{"version":999,"request":"ping"}"#, r#"{"version":999,"request":7}"#, r#"{"Warm":{}}"#] {
            let error = decode_request::<String>(line.as_bytes()).unwrap_err();
            assert!(error.message.contains("another version"), "{line}: {error}");
        }
    }
}
