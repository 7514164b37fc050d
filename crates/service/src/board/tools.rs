//! The handler of each board tool, and of `status`.

use leasehold_api::admin::ProjectList;
use leasehold_api::board::{
    ContractGet, ContractList, ContractPublish, DecisionList, DecisionRecord, EscalationAnswer,
    EscalationList, Guide, ListProjects, MemoryDelete, MemoryRead, MemorySearch, MemoryWrite,
    MessageList, MessageSend, NoticeList, NoticePublish, Overview, OverviewReply,
    ReachableProjects, ReadMessages, SendMessage, TaskCreate, TaskList, TaskPull, TaskUpdate,
    UpdateStatus,
};
use leasehold_api::leases::{ProjectStatus, StatusArgs, StatusReply};
use leasehold_api::limits::PAGE_ROWS;
use leasehold_api::lists::{Page, cut};
use leasehold_api::{Empty, Outcome, Status, Tool};
use leasehold_board::{Attempt, Board, Stop, guide, to_outcome};

use super::BoardFeature;
use super::waits::Awaited;
use crate::kernel::{Call, Caller, Failure, Turn};
use crate::store::set_aside;
use crate::{Result, leases};

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Refused(outcome) => Self::Refused(outcome),
            Stop::Failed(error) => Self::Storage(error),
        }
    }
}

/// The caller as the board knows it, which is empty if it gave no name.
fn agent_of(caller: &Caller) -> &str {
    caller.named().map_or("", |party| &party.agent)
}

impl BoardFeature {
    pub(super) fn serve_tool(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<Option<Call>> {
        match call.tool.name {
            TaskCreate::NAME => self.reply::<TaskCreate>(turn, call, |board, me, fields| {
                board.create_task(me, fields)
            }),
            TaskPull::NAME => self.wait::<TaskPull>(turn, call, Awaited::Pull),
            TaskUpdate::NAME => self.reply::<TaskUpdate>(turn, call, |board, me, change| {
                board.update_task(me, change)
            }),
            TaskList::NAME => self.reply::<TaskList>(turn, call, |board, _, filter| {
                board.if_whole(board.list_tasks(filter)?)
            }),
            ContractPublish::NAME => self.reply::<ContractPublish>(turn, call, |board, me, new| {
                board.publish_contract(me, new)
            }),
            ContractGet::NAME => self
                .reply::<ContractGet>(turn, call, |board, _, args| board.get_contract(&args.name)),
            ContractList::NAME => self.reply::<ContractList>(turn, call, |board, _, filter| {
                board.if_whole(board.list_contracts(filter)?)
            }),
            NoticePublish::NAME => self
                .reply::<NoticePublish>(turn, call, |board, me, new| board.publish_notice(me, new)),
            NoticeList::NAME => self.notice_list(turn, call),
            DecisionRecord::NAME => self.reply::<DecisionRecord>(turn, call, |board, me, new| {
                board.record_decision(me, new)
            }),
            DecisionList::NAME => self.reply::<DecisionList>(turn, call, |board, _, filter| {
                board.if_whole(board.list_decisions(filter)?)
            }),
            MemoryWrite::NAME => {
                self.reply::<MemoryWrite>(turn, call, |board, me, new| board.write_note(me, new))
            }
            MemoryRead::NAME => {
                self.reply::<MemoryRead>(turn, call, |board, _, lookup| board.read_note(lookup))
            }
            MemorySearch::NAME => self.reply::<MemorySearch>(turn, call, |board, _, search| {
                board.if_whole(board.search_notes(search)?)
            }),
            MemoryDelete::NAME => self.reply::<MemoryDelete>(turn, call, |board, me, args| {
                board.delete_note(me, &args.name)
            }),
            MessageSend::NAME => {
                self.reply::<MessageSend>(turn, call, |board, me, new| board.send(me, new))
            }
            MessageList::NAME => self.wait::<MessageList>(turn, call, Awaited::ListMessages),
            Guide::NAME => call.reply::<Guide>(turn, |_, _, args| Ok(guide::page(args))),
            EscalationList::NAME => self.reply::<EscalationList>(turn, call, |board, _, filter| {
                Ok(board.list_escalations(filter)?)
            }),
            EscalationAnswer::NAME => {
                self.reply::<EscalationAnswer>(turn, call, |board, _, answer| {
                    board.answer_escalation(answer)
                })
            }
            Overview::NAME => self.overview(turn, call),
            UpdateStatus::NAME => self.reply::<UpdateStatus>(turn, call, |board, me, text| {
                Ok(board.update_status(me, text)?)
            }),
            SendMessage::NAME => {
                self.reply::<SendMessage>(turn, call, |board, me, new| board.send(me, new))
            }
            ReadMessages::NAME => self.wait::<ReadMessages>(turn, call, Awaited::ReadMessages),
            ListProjects::NAME => call.reply::<ListProjects>(turn, list_projects),
            ProjectStatus::NAME => {
                call.reply::<ProjectStatus>(turn, |turn, _, args| Ok(self.status(turn, &args)?))
            }
            _ => return Ok(Some(call)),
        }?;
        Ok(None)
    }

    /// Serves a tool that one operation of the board answers at once.
    fn reply<T: Tool>(
        &mut self,
        turn: &mut Turn<'_>,
        call: Call,
        operation: impl FnOnce(&mut Board<'_>, &str, T::Input) -> Attempt<T::Reply>,
    ) -> Result<()> {
        call.reply::<T>(turn, |turn, caller, input| {
            Ok(operation(&mut self.board(turn), agent_of(caller), input)?)
        })
    }

    fn notice_list(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<()> {
        let (caller, filter) = call.open::<NoticeList>()?;
        caller.touch(turn)?;
        let marks_seen = filter.unread;
        let outcome = to_outcome(self.board(turn).list_notices(agent_of(&caller), filter))?;
        // A retry must get the same notices, although they now count as seen.
        if marks_seen {
            turn.record(&caller.route, &caller.party.agent, &outcome)?;
        }
        turn.answer(caller.answer(outcome));
        Ok(())
    }

    fn overview(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<()> {
        let (caller, input) = call.open::<Overview>()?;
        caller.touch(turn)?;
        let page = Page {
            limit: PAGE_ROWS as usize,
            before: None,
        };
        let leases = leases::page_of_leases(turn, None, None, page);
        let mut board = self.board(turn);
        let unread = board.read_unread(agent_of(&caller), page.limit)?;
        let statuses = board.statuses()?;
        let mut answer = caller.answer(Outcome::of(&OverviewReply {
            unread: unread.reply,
            statuses: statuses.rows,
            statuses_more: statuses.more,
            claims: leases.claims,
            claims_total: leases.total,
        }));
        answer.shows_mail = true;
        if input.mark_read {
            answer.mark.mail = unread.mark;
        }
        turn.answer(answer);
        Ok(())
    }

    fn status(&mut self, turn: &Turn<'_>, args: &StatusArgs) -> Result<StatusReply> {
        let mut board = self.board(turn);
        let workers = board.workers()?.into_iter();
        let tasks = workers
            .map(|(agent, count)| (agent.into(), count))
            .collect();
        let verbose = args.verbose.unwrap_or(false);
        Ok(StatusReply {
            load_errors: set_aside::report(turn.sql, turn.now)?,
            ..leases::status(turn, verbose, tasks, board.counts()?)
        })
    }
}

fn list_projects(
    turn: &mut Turn<'_>,
    caller: &Caller,
    _: Empty,
) -> Result<ReachableProjects, Failure> {
    let Some(from_tenant) = turn.host.projects(&caller.key) else {
        let message = "The list of projects could not be read; try again.";
        return Err(Outcome::failure(Status::Unavailable, message).into());
    };
    let all = from_tenant.reply::<ProjectList>()?.projects;
    let projects = cut(all.len(), all);
    Ok(ReachableProjects {
        projects: projects.rows,
        projects_more: projects.more,
    })
}
