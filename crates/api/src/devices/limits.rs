//! Bounds on devices and their leases.

pub const TTL_SECS_DEFAULT: u64 = 120;
pub const TTL_SECS_MIN: u64 = 10;
/// The operator's cap, unless set otherwise.
pub const MAX_LEASE_SECS_DEFAULT: u64 = 3_600;
/// The highest cap. A device takes 9,999 to mean endless.
pub const MAX_LEASE_SECS: u64 = 9_900;

/// How long a relay has to answer anything but a command.
pub const ASK_SECS: u64 = 10;
/// How long past its deadline a lease blocks others, unless its relay confirms the end. It is
/// above [`ASK_SECS`], because the relay counts from when it was asked.
pub const MARGIN_SECS: u64 = 15;
/// How long a device has to answer a command, beyond any confirmation.
pub const CALL_SECS: u64 = 30;
pub const CONFIRM_SECS_MAX: u64 = 300;

/// The longest that a call takes beyond its wait: leasing, confirming and running.
pub const JOB_SECS: u64 = 4 * ASK_SECS + CALL_SECS + CONFIRM_SECS_MAX;

pub const DEVICES_PER_CALL: usize = 32;
/// Devices in a tenant's fleet, counted once for each relay that sees them.
pub const DEVICES: usize = 5_000;
/// One device's description, as JSON.
pub const DEVICE_BYTES: usize = 32 * 1024;
/// A command's arguments, or a device's reply, as JSON.
pub const PAYLOAD_BYTES: usize = 64 * 1024;
/// An image through the Worker, before base64.
pub const IMAGE_BYTES: usize = 4 * 1024 * 1024;
/// A frame from a relay: the largest image in base64, and room around it.
pub const RELAY_FRAME_BYTES: usize = IMAGE_BYTES / 3 * 4 + 128 * 1024;
/// Streams that are open to one resource.
pub const STREAMS: usize = 128;
/// Calls under way in a fleet, waiting ones included.
pub const JOBS: usize = 2_000;

/// Typed tools that a client is shown, and their size in all.
pub const TYPED_TOOLS: usize = 32;
pub const TYPED_TOOL_BYTES: usize = 24 * 1024;
