//! The bytes that a WebSocket opens with. The library sets aside as much as a frame's header claims, so it is given
//! none of a stranger's until the whole first message has come, and is small.

use beckon_protocol::api::{Code, Problem};
use std::io::Cursor;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;

/// A hello is under 2 KB.
const MAX_HELLO_BYTES: u64 = 16 * 1024;

/// All that has come by the end of the first message. An error may have something to tell the other side.
pub async fn read(
    stream: &mut (impl AsyncRead + Unpin),
    within: Duration,
) -> Result<Vec<u8>, Option<Problem>> {
    let late = |_| Problem::new(Code::Unauthorized, "no hello came in time; connect again");
    tokio::time::timeout(within, read_first_message(stream))
        .await
        .map_err(late)?
}

async fn read_first_message(
    stream: &mut (impl AsyncRead + Unpin),
) -> Result<Vec<u8>, Option<Problem>> {
    let mut bytes = Vec::with_capacity(2048);
    let mut frame_start = 0;
    loop {
        let mut cursor = Cursor::new(&bytes);
        cursor.set_position(frame_start);
        if let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(|_| None)? {
            let frame_end = cursor.position().saturating_add(length);
            if frame_end > MAX_HELLO_BYTES {
                let message =
                    format!("that message is over {MAX_HELLO_BYTES} bytes; send a shorter one");
                return Err(Some(Problem::new(Code::Limit, message)));
            }
            if frame_end <= bytes.len() as u64 {
                if header.is_final {
                    return Ok(bytes);
                }
                frame_start = frame_end;
                continue;
            }
        }
        if stream.read_buf(&mut bytes).await.map_err(|_| None)? == 0 {
            return Err(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::AsyncWriteExt;

    const LONG_ENOUGH: Duration = Duration::from_secs(30);

    #[tokio::test]
    async fn a_socket_that_says_no_hello_in_time_is_told_so() {
        let (mut server, _silent) = tokio::io::duplex(64);
        let outcome = read(&mut server, Duration::from_millis(1)).await;
        assert!(
            outcome
                .unwrap_err()
                .unwrap()
                .message
                .starts_with("no hello came in time")
        );
    }

    #[tokio::test]
    async fn a_hello_may_come_in_fragments_and_a_byte_at_a_time() {
        let fragments = b"\x01\x82mask{\"\x00\x80mask\x80\x81mask}";
        let (mut server, mut client) = tokio::io::duplex(1);
        let (read, written) =
            tokio::join!(read(&mut server, LONG_ENOUGH), client.write_all(fragments));
        written.unwrap();
        assert_eq!(read.unwrap(), fragments);
    }

    #[tokio::test]
    async fn a_large_claim_and_endless_empty_fragments_are_refused() {
        for opening in [
            b"\x81\xff\0\0\0\0\0\x10\0\0mask".to_vec(),
            b"\x00\x80mask".repeat(3000),
        ] {
            assert_eq!(
                read(&mut &opening[..], LONG_ENOUGH)
                    .await
                    .unwrap_err()
                    .unwrap()
                    .code,
                Code::Limit
            );
        }
    }
}
