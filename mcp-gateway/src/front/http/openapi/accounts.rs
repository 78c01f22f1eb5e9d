//! The routes that connect an account at an upstream.

use super::{Access, Operation};
use crate::front::http::problem::Success;
use crate::front::http::sign_in::{Confirmation, SignInLink};
use crate::sign_in::{CALLBACK_PATH, LINK_PATH};

pub(super) fn operations() -> Vec<Operation> {
    let page = |route: String, id, summary| {
        Operation::new(&route, id, Access::Public, summary)
            .returns_text("text/html")
            .answers(400, "The issuer refused")
            .answers(404, "The sign-in is unknown, used or expired")
    };
    let mut operations = vec![
        page(
            format!("GET {LINK_PATH}/{{id}}"),
            "open_sign_in",
            "A sign-in link's page, for a browser",
        )
        .answers(303, "With `?continue`: on to the issuer"),
        page(
            format!("GET {CALLBACK_PATH}"),
            "finish_sign_in",
            "Where the issuer sends the browser back",
        ),
    ];
    for (base, whose, access) in [
        ("/oauth", "own", Access::Caller),
        ("/api/mcp", "shared", Access::Admin),
    ] {
        let post = |verb, summary| {
            let route = format!("POST {base}/servers/{{server}}/{verb}");
            Operation::new(&route, &format!("{verb}_{whose}_account"), access, summary)
                .fails(404, "No such server takes a sign-in")
                .fails(
                    503,
                    "Too many sign-ins are open, or the issuer or the store is down",
                )
        };
        operations.extend([
            post("login", "Makes a sign-in link")
                .returns::<SignInLink>()
                .fails(409, "The gateway has no address for a browser"),
            post(
                "confirm",
                "Connects the account, given the code that the sign-in showed",
            )
            .body::<Confirmation>()
            .returns::<Success>()
            .fails(400, "The code is wrong")
            .fails(413, "The body is over 1 KiB"),
            post("logout", "Forgets the account's tokens").returns::<Success>(),
        ]);
    }
    operations
}
