//! Writes the web app's types and their validators, so that the two sides cannot drift apart.

mod validators;

use crate::MAX_FRAME_BYTES;
use crate::{api::*, card::*, ids::*, keys::*, order::*, page::*, request::*, roster::*};
use crate::{reading::*, seal::*, signed::*, update::*, wire::*};
use ts_rs::{Config, TS};

const PRELUDE: &str = "\
// Generated from the protocol crate by `cargo test -p beckon-protocol`. Do not edit.

/** A compact JWS whose payload is a T. */
export type Signed<T> = string & { readonly signed?: T };
/** A T as JSON under HPKE, for one key. */
export type Wrapped<T> = string & { readonly wrapped?: T };
/** A T as JSON under a content key, for every device. */
export type Sealed<T> = { epoch: number; key: Wrapped<ContentSecret>; summary_wrap?: Wrapped<ContentSecret>; text: string; readonly sealed?: T };
";

fn declare<T: TS>(config: &Config) -> String {
    format!(
        "\n{}export {}\n",
        T::docs().unwrap_or_default(),
        T::decl(config)
    )
}

#[test]
fn the_web_apps_types_are_written_from_these() {
    let config = Config::new().with_large_int("number");
    let mut text = PRELUDE.to_owned();
    macro_rules! types {
        ($($type:ident)*) => { $(text += &declare::<$type>(&config);)* };
    }
    types!(FleetId MemberId RunId RequestId PageId ProjectTag LimitTag Nonce SubagentId Digest PublicKey Keys Header);
    types!(ContentSecret ReadingSecret Head Role Grant Label Entry Action Rotation Pass);
    types!(Request Ignored Ask AskKind Sequel Input Overwritten Edit Rule Question Offer Mode Choice Outcome Settled);
    types!(Card Exit Moment Steered Steering Message MessageFate Launch Switch Live Tool PieceKind Piece Ended Tick);
    types!(State Envelope Alert Limit Reason Update LiveUpdate Seen Health Record Audit Mark);
    types!(Order Act Parcel Reply Verdict Summary Gist Push News Item Subscription Paging QuietHours);
    types!(PageView Cause Fate Hold Info Founding Challenge SignIn Session Entries Poll Records);
    types!(StoredRecord Problem Code ToRelay FromRelay Audience PushTrouble DeviceDelivery Delivery HostView);
    types!(Marked NewPaging PersonId Profile Cover Terms Permit Job Reference Build);
    types!(Query Reading Passage Said ChangedFile FileChange Withheld Hunk Launcher LastLines);
    macro_rules! constants {
        ($($name:ident)*) => { $(text += &format!("\nexport const {} = {};\n", stringify!($name), $name);)* };
    }
    use crate::{PUSH_VERSION, VERSION};
    constants!(VERSION PUSH_VERSION);
    constants!(MAX_ENTRIES MAX_READERS MAX_ENTRY_BYTES MAX_ORDER_BYTES MAX_FRAME_BYTES SILENCE_SECONDS);
    use crate::manage::USUAL_PATIENCE_MS;
    constants!(MAX_MARKS MAX_MESSAGE_CHARS MAX_EVERYDAY_ENTRIES MAX_PEOPLE MAX_COVER_MS USUAL_PATIENCE_MS);
    constants!(MAX_APPROVALS MAX_APPROVAL_MS CLOCK_TOLERANCE);
    text += &format!("\nexport const TIMING_FIELDS = {TIMING_FIELDS:?};\n");
    text += &format!("\nexport const UNAPPROVED = {UNAPPROVED:?};\n");
    text += &format!("\nexport const NO_RUN = {NO_RUN:?};\n");

    // The protocol's own `Record` hides TypeScript's, so a map must not be spelled with it.
    assert!(!text.contains(": Record<"));
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../web/src/wire");
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(format!("{folder}/index.ts"), text).unwrap();

    let mut kinds = validators::Module::new();
    macro_rules! kinds {
        ($($type:ident)*) => { $(kinds.add_kind::<$type>();)* };
    }
    kinds!(ContentSecret ReadingSecret Challenge Label Pass Entry Update LiveUpdate Seen Health Mark);
    kinds!(Card Live Parcel Reply Verdict Gist);
    kinds.add_purpose::<Order>();
    kinds.add_parser::<Header>(validators::UnknownFields::Dropped);
    // A field that this version would not display must not be approved unseen.
    kinds.add_parser::<Ask>(validators::UnknownFields::Refused);
    std::fs::write(format!("{folder}/kinds.ts"), kinds.finish()).unwrap();

    // These are in files of their own, since the app's first load needs none of them.
    let mut records = validators::Module::new();
    records.add_kind::<Record>();
    records.add_kind::<Audit>();
    records.add_kind::<Order>();
    records.add_kind::<Summary>();
    records.add_kind::<Terms>();
    records.add_purpose::<Permit>();
    std::fs::write(format!("{folder}/records.ts"), records.finish()).unwrap();
    let mut readings = validators::Module::new();
    readings.add_kind::<LastLines>();
    readings.add_parser::<Reading>(validators::UnknownFields::Dropped);
    std::fs::write(format!("{folder}/readings.ts"), readings.finish()).unwrap();
    let notice = PRELUDE.lines().next().unwrap();
    let install = format!(
        "{notice}\nexport const PLATFORMS = {PLATFORMS:?};\nexport const INSTALL_SCRIPT = {INSTALL_SCRIPT:?};\n"
    );
    std::fs::write(format!("{folder}/install.ts"), install).unwrap();
    std::fs::write(format!("{folder}/shapes.ts"), validators::shapes()).unwrap();
}
