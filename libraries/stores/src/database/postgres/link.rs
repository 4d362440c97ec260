//! Connections, and their errors as ours. Only one that is in no transaction is kept for later.

use std::error::Error as _;
use std::fmt;
use std::time::Duration;

use spelter::Cancel;
use spelter_table::{Error, Result};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;
use crate::database::waiting::Waiter;
use crate::idle::Idle;
use crate::server::ServerUrl;

/// For a server to let us in, unless the URL says otherwise.
const PATIENCE: Duration = Duration::from_secs(10);
/// How soon a server that has gone silent is asked whether it is still there.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub struct Postgres {
    /// With all its options.
    url: ServerUrl,
    config: Config,
    tls: MakeRustlsConnect,
    idle: Idle<Link>,
}

pub struct Link {
    pub client: Client,
    pub url: ServerUrl,
    tls: MakeRustlsConnect,
    cancel: Cancel,
    waiter: Waiter,
}

/// The driver's own words say only what kind of error it is.
fn told(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(own), _) => {
            let context = own.where_().filter(|it| it.starts_with("COPY"));
            let parts = [Some(own.message()), own.detail(), context];
            parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
        }
        (_, Some(cause)) => format!("{error}: {cause}"),
        _ => error.to_string(),
    }
}

impl Postgres {
    pub fn at(url: &str) -> Result<Postgres> {
        let url = ServerUrl::parse(url)?;
        let mut rest = url.clone();
        let (mode, tls) = tls::settings(&mut rest).map_err(|why| url.failure(why))?;
        let config = rest.with_secrets().parse::<Config>();
        let mut config = config.map_err(|why| url.failure(told(&why)))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host("localhost");
        }
        let patience = config.get_connect_timeout().copied().unwrap_or(PATIENCE);
        config.ssl_mode(mode).connect_timeout(patience);
        config.keepalives_idle(config.get_keepalives_idle().min(KEEP_ALIVE));
        config.application_name(config.get_application_name().unwrap_or("spelter").to_owned());
        Ok(Postgres { url, config, tls, idle: Idle::default() })
    }

    pub fn url(&self) -> &ServerUrl {
        &self.url
    }

    pub fn link(&self, cancel: &Cancel) -> Result<Link> {
        while let Some(idle) = self.idle.take() {
            let link = Link { cancel: cancel.clone(), ..idle };
            if link.run("").is_ok() {
                return Ok(link);
            }
        }
        let (waiter, tls) = (Waiter::new()?, self.tls.clone());
        // The driver's own limit is only on the socket, and is for each host.
        let hosts = self.config.get_hosts().len().max(1) as u32;
        let patience = self.config.get_connect_timeout().map_or(PATIENCE, |it| *it * hosts);
        let client = waiter.wait(cancel, async {
            let opened = tokio::time::timeout(patience, self.config.connect(tls.clone())).await;
            let opened = opened.map_err(|_| "the server does not answer".to_owned())?;
            let (client, connection) = opened.map_err(|why| told(&why))?;
            tokio::spawn(connection);
            Ok::<_, String>(client)
        })?;
        let client = client.map_err(|why| self.url.failure(why))?;
        Ok(Link { client, url: self.url.clone(), tls, cancel: cancel.clone(), waiter })
    }

    pub fn keep(&self, link: Link) {
        self.idle.keep(link);
    }

    /// After an error the connection is closed, which undoes what it had not committed.
    pub fn with_link<T>(
        &self,
        cancel: &Cancel,
        work: impl FnOnce(&Link) -> Result<T>,
    ) -> Result<T> {
        let link = self.link(cancel)?;
        work(&link).inspect(|_| self.keep(link))
    }
}

impl Link {
    pub fn wait<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let result = self.waiter.wait(&self.cancel, work).inspect_err(|_| self.interrupt())?;
        result.map_err(|why| self.url.failure(told(&why)))
    }

    /// The server would not notice that we had gone until it had a row to send.
    fn interrupt(&self) {
        let token = self.client.cancel_token();
        let told = async {
            tokio::time::timeout(Duration::from_secs(1), token.cancel_query(self.tls.clone())).await
        };
        _ = self.waiter.wait(&Cancel::default(), told);
    }

    pub fn run(&self, statements: &str) -> Result<()> {
        self.wait(self.client.batch_execute(statements))
    }

    /// The query's parameters are texts.
    pub fn rows(&self, query: &str, texts: &[&str]) -> Result<Vec<Row>> {
        let typed: Vec<_> =
            texts.iter().map(|it| (it as &(dyn ToSql + Sync), Type::TEXT)).collect();
        self.wait(self.client.query_typed(query, &typed))
    }

    pub fn failure(&self, why: impl fmt::Display) -> Error {
        self.url.failure(why)
    }
}

impl PartialEq for Postgres {
    fn eq(&self, other: &Postgres) -> bool {
        self.url == other.url
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(out)
    }
}
