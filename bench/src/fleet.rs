//! A fleet on a relay, made as `agent-bridge init` and `invite` make one, and how its members sign in.

use crate::net::{self, Address, Socket};
use crate::relay::Relay;
use agent_bridge::sys::clock::now;
use beckon_protocol::api::{Challenge, Entries, Founding, Session, SignIn};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::link::InviteLink;
use beckon_protocol::roster::{Grant, Head, Pass, Role, Roster};
use beckon_protocol::signed::Signed;
use beckon_protocol::wire::ToRelay;
use beckon_protocol::{Millis, VERSION};

const INVITE_LIFE: Millis = 60 * 60 * 1000;

pub struct Fleet {
    pub address: Address,
    pub roster: Roster,
    /// An owner's phone.
    pub phone: Keyring,
    /// Reusable, so that any number of hosts join as sandboxes do.
    pub invite: InviteLink,
}

impl Fleet {
    pub async fn found(relay: &Relay) -> anyhow::Result<Self> {
        let [recovery, phone] = [(); 2].map(|()| Keyring::new(&Seed::random()));
        let (address, mut roster) = (relay.address.clone(), Roster::found(&recovery, now()));
        let founding = Founding::of(&roster, relay.admit()?);
        address
            .call::<Head>("POST /v1/fleets", "", &founding)
            .await?;

        let owner = Grant::Device {
            role: Role::Owner,
            steer: false,
        };
        let link = roster.invite(&recovery, owner, "phone", now(), now() + INVITE_LIFE)?;
        roster.join_with(&Keyring::new(&link.seed), phone.keys(), "phone", now())?;
        let invite = roster.invite(
            &recovery,
            Grant::Hosts { cap: 20_000 },
            "hosts",
            now(),
            now() + INVITE_LIFE,
        )?;
        let route = format!("POST /v1/fleets/{}/roster", roster.fleet());
        address
            .call::<Head>(&route, "", &Entries::of(&roster, 0))
            .await?;
        Ok(Self {
            address,
            roster,
            phone,
            invite,
        })
    }

    /// Gives a token.
    pub async fn sign_in(
        &self,
        member: &Keyring,
        pass: Option<&Signed<Pass>>,
    ) -> anyhow::Result<String> {
        let challenge: Challenge = self.address.call("POST /v1/challenge", "", &()).await?;
        let proof = SignIn::new(
            Signed::new(&challenge, member, self.roster.fleet()),
            pass.cloned(),
        );
        Ok(self
            .address
            .call::<Session>("POST /v1/sign-in", "", &proof)
            .await?
            .token)
    }

    /// Signs in afresh, and returns once the relay has said welcome.
    pub async fn connect(
        &self,
        member: &Keyring,
        pass: Option<&Signed<Pass>>,
    ) -> anyhow::Result<Socket> {
        let token = self.sign_in(member, pass).await?;
        let mut socket = self.address.socket("/v1/socket").await?;
        net::send(
            &mut socket,
            &ToRelay::Hello {
                version: VERSION,
                token,
                head: self.roster.head(),
            },
        )
        .await?;
        net::receive(&mut socket).await?;
        Ok(socket)
    }
}
