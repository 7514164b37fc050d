//! The demo's scenes on leases: a collision, a wait and an expiry.

use leasehold_api::leases::{
    Claim, ClaimArgs, ClaimsList, ClaimsListArgs, Release, ReleaseArgs, Renew,
};
use leasehold_api::{Empty, Outcome, Status, Tool};
use leasehold_client::Control;

use super::agent::Agent;
use super::scene;
use crate::call::ToolCall;
use crate::output::Output;

pub async fn play(ada: &Agent, bo: &Agent, output: Output) -> Result<(), Outcome> {
    scene(
        output,
        "4. Agents can also claim first, over MCP. A claim is all or nothing, so bo does not get the README either.",
    );
    ada.call::<Claim>(&claim(&["src/cart.rs"], "add discounts"), Status::Ok)
        .await?;
    let rename = claim(&["README.md", "src"], "rename Cart");
    bo.call::<Claim>(&rename, Status::Conflict).await?;

    scene(
        output,
        "5. bo waits. ada is told, and releases, and bo is granted at once.",
    );
    let control = Control::default();
    let briefly = ClaimArgs {
        ttl_secs: Some(2),
        ..ClaimArgs::default()
    };
    let call = ToolCall::of::<Claim>(&waiting(rename)).and(&briefly);
    bo.announce(&call);
    let releasing = async {
        let _ = control.position.subscribe().wait_for(Option::is_some).await;
        ada.call::<Renew>(&Empty {}, Status::Ok).await?;
        ada.call::<Release>(&ReleaseArgs::default(), Status::Ok)
            .await
    };
    let granted = async {
        let outcome = call.send(&bo.client, &control).await;
        if outcome.is_ok() {
            Ok(outcome)
        } else {
            Err(outcome)
        }
    };
    let (granted, ()) = tokio::try_join!(granted, releasing)?;
    bo.report(Claim::NAME, &granted, Status::Ok)?;

    scene(
        output,
        "6. bo goes silent. Its 2 s lease expires, ada gets the file with a warning, and bo is \
         told.",
    );
    let fix = waiting(claim(&["src/cart.rs"], "fix rounding"));
    ada.call::<Claim>(&fix, Status::Ok).await?;
    let all = ClaimsListArgs {
        all: Some(true),
        ..ClaimsListArgs::default()
    };
    bo.call::<ClaimsList>(&all, Status::Ok).await
}

fn claim(paths: &[&str], reason: &str) -> ClaimArgs {
    ClaimArgs {
        paths: Some(paths.iter().map(ToString::to_string).collect()),
        reason: Some(reason.to_owned()),
        ..ClaimArgs::default()
    }
}

fn waiting(claim: ClaimArgs) -> ClaimArgs {
    ClaimArgs {
        wait_secs: Some(30),
        ..claim
    }
}
