//! A WebSocket that holds no buffers while nothing is under way. The library's stay as large as the largest
//! message that they have carried, which would be much of an idle host's cost. So its codec is made when
//! there is work, and dropped between messages. It takes only a small first message, until it is widened.

use beckon_protocol::MAX_FRAME_BYTES;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

/// A usual report arrives in one read.
const READ_BUFFER_BYTES: usize = 8 * 1024;
/// Frames are gathered up to this before a write.
const WRITE_BUFFER_BYTES: usize = 16 * 1024;
/// Unsent, at most. The codec answers pings by itself, and would gather pongs without end for one who never reads.
const MAX_UNSENT_BYTES: usize = 2 * MAX_FRAME_BYTES;
/// A hello is under 2 KB. The codec sets aside what a frame's header claims, so a stranger may claim little.
const MAX_FIRST_BYTES: usize = 16 * 1024;

type Codec<S> = WebSocketStream<Counted<S>>;

/// The server's end. Exactly one of `resting` and `working` holds the connection.
pub struct Lean<S> {
    resting: Option<Counted<S>>,
    working: Option<Box<Codec<S>>>,
    /// Only the codec knows how far a closing handshake has come, so it is then kept.
    is_closing: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Lean<S> {
    pub fn new(upgraded: S) -> Self {
        let stream = Counted { stream: upgraded, held: 0, first_bytes: Some(Vec::new()) };
        Self { resting: Some(stream), working: None, is_closing: false }
    }

    /// Takes messages of full size, once the first has been read. A codec's limits are fixed and more may
    /// have come with that message, so a new codec reads it all again.
    pub fn widened(mut self) -> Self {
        if let Some(mut stream) = self.take_stream() {
            let read = stream.first_bytes.take().unwrap_or_default();
            stream.held = read.len();
            self.start_codec(stream, read);
            self.next().now_or_never();
        }
        self
    }

    /// Says that it is closing, and discards whatever comes until the other side has closed too.
    pub async fn wind_down(mut self) -> io::Result<()> {
        _ = self.close().await;
        while let Some(Ok(_)) = self.next().await {}
        let Some(Counted { mut stream, .. }) = self.take_stream() else { return Ok(()) };
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
    }

    fn take_stream(&mut self) -> Option<Counted<S>> {
        self.resting.take().or_else(|| Some(self.working.take()?.into_inner()))
    }

    fn start_codec(&mut self, stream: Counted<S>, read: Vec<u8>) {
        let limit = Some(if stream.first_bytes.is_some() { MAX_FIRST_BYTES } else { MAX_FRAME_BYTES });
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .write_buffer_size(WRITE_BUFFER_BYTES)
            .max_write_buffer_size(MAX_UNSENT_BYTES)
            .max_frame_size(limit)
            .max_message_size(limit);
        // With no handshake to make, this never waits.
        self.working =
            Codec::from_partially_read(stream, read, Role::Server, Some(config)).now_or_never().map(Box::new);
    }

    fn codec(&mut self) -> Result<&mut Codec<S>, Error> {
        if let Some(stream) = self.resting.take() {
            self.start_codec(stream, Vec::new());
        }
        self.working.as_deref_mut().ok_or(Error::AlreadyClosed)
    }

    /// Drops the codec if it holds no byte in either direction.
    fn rest(&mut self, context: &mut Context<'_>) {
        let is_empty = |codec: &mut Box<Codec<S>>| {
            !self.is_closing
                && codec.get_ref().held == 0
                && matches!(codec.poll_flush_unpin(context), Poll::Ready(Ok(())))
        };
        if let Some(codec) = self.working.take_if(is_empty) {
            self.resting = Some(codec.into_inner());
        }
    }
}

/// The fewest bytes in which a client can send a payload (RFC 6455, section 5.2). One that used more, as
/// by sending it in fragments, leaves a remainder, and so keeps its codec.
fn least_on_the_wire(payload: usize) -> usize {
    match payload {
        0..126 => payload + 6,
        126..65_536 => payload + 8,
        _ => payload + 14,
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for Lean<S> {
    type Item = Result<Message, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let codec = self.codec()?;
        let next = codec.poll_next_unpin(context);
        match &next {
            Poll::Pending => self.rest(context),
            Poll::Ready(None | Some(Err(_) | Ok(Message::Close(_)))) => self.is_closing = true,
            Poll::Ready(Some(Ok(message))) => {
                let counted = codec.get_mut();
                counted.held = counted.held.saturating_sub(least_on_the_wire(message.len()));
            }
        }
        next
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sink<Message> for Lean<S> {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.codec()?.poll_ready_unpin(context)
    }

    fn start_send(mut self: Pin<&mut Self>, message: Message) -> Result<(), Error> {
        self.is_closing |= message.is_close();
        self.codec()?.start_send_unpin(message)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.codec()?.poll_flush_unpin(context))?;
        self.rest(context);
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.is_closing = true;
        self.codec()?.poll_close_unpin(context)
    }
}

struct Counted<S> {
    stream: S,
    /// At least as many bytes as the codec has read and not yet handed on.
    held: usize,
    /// All that was read, until the socket is widened.
    first_bytes: Option<Vec<u8>>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Counted<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // Empty fragments would never add up to the codec's limit.
        if self.first_bytes.as_ref().is_some_and(|bytes| bytes.len() > MAX_FIRST_BYTES + READ_BUFFER_BYTES) {
            return Poll::Ready(Err(io::ErrorKind::InvalidData.into()));
        }
        let before = into.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, into))?;
        let read = &into.filled()[before..];
        self.held = self.held.saturating_add(read.len());
        self.first_bytes.iter_mut().for_each(|bytes| bytes.extend_from_slice(read));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Counted<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::{DuplexStream, duplex};
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

    /// The pipe between the two carries this many bytes at a time.
    async fn pair(bytes: usize) -> (Lean<DuplexStream>, WebSocketStream<DuplexStream>) {
        let (server, client) = duplex(bytes);
        let (mut server, mut client) =
            (Lean::new(server), WebSocketStream::from_raw_socket(client, Role::Client, None).await);
        _ = tokio::join!(client.send("hello".into()), server.next());
        (server.widened(), client)
    }

    #[tokio::test]
    async fn what_came_right_behind_the_first_message_is_kept_and_may_be_large() {
        let (server, client) = duplex(1 << 20);
        let mut client = WebSocketStream::from_raw_socket(client, Role::Client, None).await;
        let (mut server, large) = (Lean::new(server), Message::text("x".repeat(10 * MAX_FIRST_BYTES)));
        client.feed("hello".into()).await.unwrap();
        client.send(large.clone()).await.unwrap();
        assert_eq!(server.next().await.unwrap().unwrap(), Message::text("hello"));
        assert!(server.widened().next().await.unwrap().unwrap() == large);
    }

    #[tokio::test]
    async fn pongs_for_one_who_never_reads_stop_gathering() {
        let (mut server, mut client) = pair(4096).await;
        for _ in 0..2 * MAX_UNSENT_BYTES / 127 {
            client.send(Message::Ping(vec![0; 125].into())).await.unwrap();
            server.next().await.unwrap().unwrap();
        }
        assert!(matches!(
            server.codec().unwrap().start_send_unpin("x".repeat(200).into()),
            Err(Error::WriteBufferFull(_))
        ));
    }

    #[tokio::test]
    async fn messages_of_every_size_cross_however_they_are_cut_and_then_no_buffer_is_left() {
        let messages = [0, 1, 125, 126, 9000, 65_535, 65_536, 3].map(|size| Message::text("x".repeat(size)));
        for bytes in [7, 4096, 1 << 20] {
            let (mut server, client) = pair(bytes).await;
            let (mut sink, stream) = client.split();
            let mut all = futures_util::stream::iter(messages.clone().map(Ok));
            let echo = async {
                for _ in &messages {
                    let message = server.next().await.unwrap().unwrap();
                    server.send(message).await.unwrap();
                }
            };
            let echoes = stream.take(messages.len()).map(Result::unwrap).collect::<Vec<_>>();
            let (sent, (), echoes) = tokio::join!(sink.send_all(&mut all), echo, echoes);
            assert!(sent.is_ok() && echoes == messages && server.working.is_none());
        }
    }

    #[tokio::test]
    async fn a_message_in_fragments_survives_a_ping_and_a_pause_between_them() {
        let (mut server, mut client) = pair(4096).await;
        client.send(Message::Frame(Frame::message("al", OpCode::Data(Data::Text), false))).await.unwrap();
        client.send(Message::Ping("there?".into())).await.unwrap();
        assert!(server.next().await.unwrap().unwrap().is_ping());
        assert!(server.next().now_or_never().is_none());
        assert_eq!(client.next().await.unwrap().unwrap(), Message::Pong("there?".into()));
        client.send(Message::Frame(Frame::message("low", OpCode::Data(Data::Continue), true))).await.unwrap();
        assert_eq!(server.next().await.unwrap().unwrap(), Message::text("allow"));
    }

    #[tokio::test]
    async fn what_a_slow_reader_has_yet_to_take_is_kept() {
        let (mut server, mut client) = pair(16).await;
        let message = Message::text("x".repeat(1000));
        server.feed(message.clone()).await.unwrap();
        assert!(server.next().now_or_never().is_none());
        assert_eq!(tokio::join!(server.flush(), client.next()).1.unwrap().unwrap(), message);
    }
}
