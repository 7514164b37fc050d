//! The on-premises relay.
