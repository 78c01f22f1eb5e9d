//! The ways to overload a gateway. The other user always calls the server `bench`.

pub(super) struct Scene {
    pub(super) name: &'static str,
    /// The size of the crowd with `--dev`, and without.
    pub(super) clients: [u32; 2],
    /// What it does, as arguments of `loadgen crowd`.
    pub(super) crowd: &'static [&'static str],
    /// The key of `limits` that is set to a tenth of the crowd.
    pub(super) tenth: Option<&'static str>,
    pub(super) least_served_per_client_second: Option<f64>,
    /// By then the gateway must have closed every connection of the crowd.
    pub(super) dropped_within_seconds: Option<u64>,
    /// The gateway may grow by this for each client, beside three times what it may buffer.
    pub(super) kib_per_client: f64,
    pub(super) descriptors: Descriptors,
}

/// A low hard limit is half the size of the crowd.
#[derive(PartialEq)]
pub(super) enum Descriptors {
    Plenty,
    FewFromTheStart,
    /// The gateway has planned for more, so it really runs out.
    TakenAway,
}

/// Each client offers two calls a second, and a tenth of them fit.
const SLOW_CALLS: &[&str] = &["--delay-ms=500", "--interval-ms=500"];
/// Half of what fits.
const HALF_OF_CAPACITY: Option<f64> = Some(0.1);

/// A connection that has carried a large request keeps a large read buffer.
const WITH_READ_BUFFER: f64 = 512.0;

const FLOOD: Scene = Scene {
    name: "Ten times the calls that the gateway admits",
    clients: [200, 4000],
    crowd: SLOW_CALLS,
    tenth: Some("max_requests"),
    least_served_per_client_second: HALF_OF_CAPACITY,
    dropped_within_seconds: None,
    kib_per_client: 64.0,
    descriptors: Descriptors::Plenty,
};

const STALL: Scene = Scene {
    clients: [20, 100],
    tenth: None,
    least_served_per_client_second: None,
    ..FLOOD
};

pub(super) const SCENES: [Scene; 12] = [
    FLOOD,
    Scene {
        name: "Ten times the calls that one server is sent",
        tenth: Some("max_calls_per_server"),
        ..FLOOD
    },
    Scene {
        name: "More calls than the core can handle",
        clients: [100, 2000],
        crowd: &[],
        tenth: None,
        least_served_per_client_second: Some(0.5),
        ..FLOOD
    },
    Scene {
        name: "An HTTP server that never answers",
        clients: [100, 1000],
        crowd: &[
            "--tool=other_echo",
            "--delay-ms=3600000",
            "--bytes=100000",
            "--interval-ms=1000",
        ],
        tenth: Some("max_calls_per_server"),
        kib_per_client: WITH_READ_BUFFER,
        ..STALL
    },
    Scene {
        name: "A child that stops reading",
        clients: [100, 1000],
        crowd: &[
            "--tool=child_echo",
            "--delay-ms=3600000",
            "--bytes=100000",
            "--interval-ms=1000",
        ],
        tenth: Some("max_calls_per_server"),
        kib_per_client: WITH_READ_BUFFER,
        ..STALL
    },
    Scene {
        name: "Clients that trickle their headers",
        clients: [200, 4000],
        crowd: &["--manner=trickle"],
        dropped_within_seconds: Some(82),
        ..STALL
    },
    Scene {
        name: "Clients that stall in an 8 MB request",
        crowd: &["--manner=unfinished", "--bytes=8000000"],
        dropped_within_seconds: Some(40),
        kib_per_client: WITH_READ_BUFFER,
        ..STALL
    },
    Scene {
        name: "Clients that never read an 8 MB result",
        crowd: &["--manner=deaf", "--tool=other_echo", "--padding=8000000"],
        ..STALL
    },
    Scene {
        name: "The same, with every call admitted before the first result",
        crowd: &[
            "--manner=deaf",
            "--tool=other_echo",
            "--padding=8000000",
            "--delay-ms=1500",
        ],
        ..STALL
    },
    Scene {
        name: "Few descriptors, and more calls",
        clients: [256, 1024],
        crowd: SLOW_CALLS,
        descriptors: Descriptors::FewFromTheStart,
        ..STALL
    },
    Scene {
        name: "Few descriptors, and more silent connections",
        clients: [256, 1024],
        crowd: &["--manner=silent"],
        descriptors: Descriptors::FewFromTheStart,
        ..STALL
    },
    Scene {
        name: "No descriptors left",
        clients: [256, 1024],
        crowd: SLOW_CALLS,
        descriptors: Descriptors::TakenAway,
        ..STALL
    },
];
