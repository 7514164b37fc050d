//! The features of a project, and which of them gets each kind of frame.

use leasehold_api::protection::Request;
use leasehold_api::wire::{ClientFrame, ServerFrame};

use crate::Result;
use crate::board::BoardFeature;
use crate::branches::Branches;
use crate::fleet::Fleet;
use crate::kernel::{Feature, Input, Line, Turn, calls, connections, delivery, parked, restricted};
use crate::leases::Leases;
use crate::numbers::Numbers;
use crate::protection::Protection;
use crate::sql::Sql;

#[derive(Debug)]
pub(crate) struct AllFeatures {
    /// It is empty, except in a tenant's fleet.
    pub fleet: Fleet,
    pub board: BoardFeature,
    protection: Protection,
    pub branches: Branches,
    numbers: Numbers,
    leases: Leases,
}

impl AllFeatures {
    pub fn load(sql: &dyn Sql, now: u64, last_seq: u64) -> Result<Self> {
        Ok(Self {
            fleet: Fleet::load(sql)?,
            board: BoardFeature::load(sql, last_seq)?,
            protection: Protection::load(sql)?,
            branches: Branches::load(sql)?,
            numbers: Numbers,
            leases: Leases::load(sql, now)?,
        })
    }

    /// Leases come last, so that a feature has ended its own waits in the engine's queue before
    /// they end whatever is left there.
    pub fn list(&mut self) -> [&mut dyn Feature; 6] {
        [
            &mut self.fleet,
            &mut self.board,
            &mut self.protection,
            &mut self.branches,
            &mut self.numbers,
            &mut self.leases,
        ]
    }

    pub fn weight(&self) -> usize {
        self.fleet.weight()
            + self.board.weight()
            + self.protection.weight()
            + self.branches.weight()
            + self.leases.weight()
    }

    pub fn take(&mut self, turn: &mut Turn<'_>, input: Input) -> Result<()> {
        match input {
            Input::Open { line, watch_after } => connections::open(turn, &line, watch_after),
            Input::Close { line } => connections::close(turn, &mut self.list(), &line),
            Input::Cut { line } => connections::cut(turn, &mut self.list(), &line),
            Input::Alarm => Ok(()),
            Input::Frame { line, frame } => self.take_frame(turn, &line, frame),
            Input::Restricted {
                line,
                frame,
                refusal,
            } => restricted::serve(turn, &mut self.list(), &line, frame, refusal),
        }
    }

    fn take_frame(&mut self, turn: &mut Turn<'_>, line: &Line, frame: ClientFrame) -> Result<()> {
        match frame {
            ClientFrame::Call(call) => {
                return calls::serve(turn, &mut self.list(), line, call, None);
            }
            ClientFrame::Relay(message) => return self.fleet.hear_relay(turn, line, message),
            ClientFrame::Protect { id, request } => {
                return match *request {
                    Request::Branch(exchange) => {
                        self.branches.serve_exchange(turn, line, id, *exchange)
                    }
                    request => self.protection.serve_request(turn, line, id, request),
                };
            }
            ClientFrame::Stream { id, request } => {
                let result = self.fleet.open_stream(turn, &line.key, request);
                turn.send_result(&line.id, id, result);
                return Ok(());
            }
            // The project serves these itself, since they replace the state of every feature.
            ClientFrame::Backup { .. } => return Ok(()),
            ClientFrame::Cancel { agent, request_id } => {
                parked::cancel(turn, &mut self.list(), line, &agent, &request_id)?;
            }
            ClientFrame::Here {} => connections::attend(turn, line)?,
            ClientFrame::Bye { acks } => connections::goodbye(turn, &mut self.list(), line, &acks)?,
        }
        delivery::drain(turn, &mut self.list())?;
        turn.send(&line.id, ServerFrame::Done {});
        Ok(())
    }
}
