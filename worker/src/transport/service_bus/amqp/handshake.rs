//! From a socket to an open connection.

use fe2o3_amqp::{
    frames::amqp::{Frame, FrameBody},
    sasl_profile::SaslProfile,
    transport::{Transport, protocol_header::ProtocolHeaderCodec},
    types::{performatives::Open, states::ConnectionState},
};
use futures::{SinkExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{FramedRead, FramedWrite};

use super::Error;

/// Small, because a session can limit only the number of frames that are on their way, and not their bytes.
pub const FRAME_SIZE: usize = 16 << 10;
/// What every peer must take.
const LEAST_FRAME_SIZE: usize = 512;

/// TCP, TLS or a WebSocket.
pub trait Socket: AsyncRead + AsyncWrite + std::fmt::Debug + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + std::fmt::Debug + Send + Unpin> Socket for T {}

pub type Frames = Transport<Box<dyn Socket>, Frame>;

/// Signs in anonymously, and gives the peer's limits too. Its frame size is lowered to the one in use.
pub async fn open(socket: Box<dyn Socket>, host: &str) -> Result<(Frames, Open), Error> {
    let builder = fe2o3_amqp::Connection::builder().container_id(format!("audit-worker-{}", uuid::Uuid::new_v4()));
    let mut builder = builder.hostname(host).sasl_hostname(host);

    let (reader, writer) = tokio::io::split(socket);
    let writer = FramedWrite::new(writer, ProtocolHeaderCodec::new());
    let reader = FramedRead::new(reader, ProtocolHeaderCodec::new());
    let mut sasl = Transport::negotiate_sasl_header(writer, reader).await.map_err(Error::broken)?;
    builder.negotiate_sasl(&mut sasl, SaslProfile::Anonymous).await.map_err(Error::broken)?;

    let (writer, reader) = sasl.into_framed_codec();
    let writer = writer.map_encoder(|_| ProtocolHeaderCodec::new());
    let reader = reader.map_decoder(|_| ProtocolHeaderCodec::new());
    let frames = Transport::negotiate_amqp_header(writer, reader, &mut ConnectionState::Start, None).await;
    let mut frames = frames.map_err(Error::broken)?;
    frames.set_decoder_max_frame_size(FRAME_SIZE);

    let own = Open { max_frame_size: (FRAME_SIZE as u32).into(), channel_max: u16::MAX.into(), ..builder.into() };
    frames.send(Frame::new(0u16, FrameBody::Open(own))).await.map_err(Error::broken)?;
    match frames.try_next().await.map_err(Error::broken)?.map(Frame::into_body) {
        Some(FrameBody::Open(mut theirs)) => {
            let frame_size = (theirs.max_frame_size.0 as usize).clamp(LEAST_FRAME_SIZE, FRAME_SIZE);
            frames.set_encoder_max_frame_size(frame_size);
            theirs.max_frame_size.0 = frame_size as u32;
            Ok((frames, theirs))
        }
        _ => Err(Error::broken("the broker did not open the connection")),
    }
}
