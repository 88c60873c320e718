//! Which processes the kernel kills first when memory runs out.

use tokio::net::UnixStream;

/// Gives the process at the other end of `stream`, and its later children, the highest score.
///
/// It cannot do this itself, because `/proc` is read-only in the outer sandbox. macOS has no such file.
pub fn raise_peer_oom_score(stream: &UnixStream) {
    if let Some(pid) = stream.peer_cred().ok().and_then(|credentials| credentials.pid()) {
        let _ = std::fs::write(format!("/proc/{pid}/oom_score_adj"), "1000");
    }
}
