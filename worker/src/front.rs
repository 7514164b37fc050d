//! The Worker's `fetch`: does what the service's front decides.

use leasehold_service::front::{self, Action, Request as _, admin, body, oauth};
use worker::{Context, Env, Request, Response, Result, event};

use crate::bindings::now;
use crate::http::{self, Incoming};
use crate::objects::{self, DurableObjects, RootSecrets};
use crate::{dashboard, log, mcp};

#[event(fetch)]
async fn fetch(request: Request, env: Env, _context: Context) -> Result<Response> {
    serve(request, &env).await.or_else(|error| {
        log::request_failed(&error.to_string());
        http::send(front::unavailable())
    })
}

async fn serve(mut request: Request, env: &Env) -> Result<Response> {
    let secrets = RootSecrets::of(env);
    let secrets = secrets.get();
    if let Some(refusal) = front::weak_secret_refusal(secrets.current) {
        return http::send(refusal);
    }
    let Some(body) = http::read_body(&mut request).await? else {
        return http::send(body::too_large());
    };
    let incoming = Incoming::new(&request);
    let objects = DurableObjects::serving(env, &request);
    let page = || {
        let host = incoming.header("host").unwrap_or_default();
        dashboard::serve(incoming.path(), &host)
            .unwrap_or_else(|| http::send(front::no_such_route()))
    };
    match front::route(&incoming, secrets, now()) {
        Action::Respond(response) => http::send(response),
        Action::Forward(forward) => objects.forward(&forward.in_scope_of(&body), &body).await,
        Action::Redeem(socket) => {
            let redeemed = socket.redeem(&objects, &incoming).await;
            match redeemed.map_err(objects::into_error)? {
                Ok(forward) => objects.forward(&forward, &body).await,
                Err(refusal) => http::send(refusal),
            }
        }
        Action::Tunnel(end) => match end.refusal(&objects).await.map_err(objects::into_error)? {
            Some(refusal) => http::send(refusal),
            None => objects.tunnel(&end).await,
        },
        Action::Admin(call) => {
            let is_deletion = call.is_deletion();
            let served = admin::serve(&objects, secrets, call, &body).await;
            let served = match served {
                Err(cause) if is_deletion => {
                    log::request_failed(&cause.to_string());
                    return http::send(admin::unfinished_deletion());
                }
                served => served.map_err(objects::into_error)?,
            };
            if let Some(audit) = &served.audit {
                log::admin(audit);
            }
            http::send(served.response)
        }
        Action::SignIn => {
            let response = front::sign_in(&objects, secrets, &body).await;
            http::send(response.map_err(objects::into_error)?)
        }
        Action::Join => {
            let response = front::join(&objects, secrets, &body).await;
            http::send(response.map_err(objects::into_error)?)
        }
        Action::OAuth(endpoint) => {
            let response = oauth::serve(&objects, secrets, &incoming, endpoint, &body).await;
            response
                .map_err(objects::into_error)?
                .map_or_else(page, http::send)
        }
        Action::Mcp(caller) => mcp::serve(&objects, &incoming, caller, &body).await,
        Action::Page => page(),
    }
}
