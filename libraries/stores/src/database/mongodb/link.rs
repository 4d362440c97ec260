//! Clients, and their errors as ours. Each serves one thread at a time.

use std::future::IntoFuture;
use std::time::Duration;

use mongodb::bson::Document;
use mongodb::error::{ErrorKind, WriteFailure};
use mongodb::options::ClientOptions;
use mongodb::{Client, Collection, Database};
use spelter::Cancel;
use spelter_table::Result;

use super::terms;
use crate::database::waiting::Waiter;
use crate::idle::Idle;
use crate::server::ServerUrl;

/// For a server to be found, unless the URL says otherwise.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Mongo {
    pub url: ServerUrl,
    idle: Idle<Link>,
}

pub struct Link {
    pub database: Database,
    pub url: ServerUrl,
    pub cancel: Cancel,
    waiter: Waiter,
}

fn told(error: &mongodb::error::Error) -> String {
    match &*error.kind {
        ErrorKind::Command(it) => {
            terms::misfit_in(&it.message).unwrap_or_else(|| it.message.clone())
        }
        ErrorKind::Write(WriteFailure::WriteError(it)) => it.message.clone(),
        ErrorKind::InsertMany(it) if let Some([first, ..]) = it.write_errors.as_deref() => {
            first.message.clone()
        }
        other => other.to_string(),
    }
}

impl Mongo {
    pub fn at(url: &str) -> Result<Mongo> {
        Ok(Mongo { url: ServerUrl::parse(url)?, idle: Idle::default() })
    }

    fn link(&self, cancel: &Cancel) -> Result<Link> {
        if let Some(idle) = self.idle.take() {
            return Ok(Link { cancel: cancel.clone(), ..idle });
        }
        let waiter = Waiter::new()?;
        let client = waiter.wait(cancel, async {
            let mut options = ClientOptions::parse(self.url.with_secrets()).await?;
            options.server_selection_timeout.get_or_insert(PATIENCE);
            options.app_name.get_or_insert_with(|| "spelter".into());
            Client::with_options(options)
        })?;
        let database = client.map_err(|why| self.url.failure(told(&why)))?.default_database();
        let unnamed =
            || self.url.failure("the URL has to name a database, as mongodb://host/shop does");
        let (url, cancel) = (self.url.clone(), cancel.clone());
        Ok(Link { database: database.ok_or_else(unnamed)?, url, cancel, waiter })
    }

    /// After an error the client is closed, and so the server stops what it was doing for it.
    pub fn with_link<T>(
        &self,
        cancel: &Cancel,
        work: impl FnOnce(&Link) -> Result<T>,
    ) -> Result<T> {
        let link = self.link(cancel)?;
        work(&link).inspect(|_| self.idle.keep(link))
    }
}

impl Link {
    pub fn collection(&self, name: &str) -> Collection<Document> {
        self.database.collection(name)
    }

    pub fn wait<T>(&self, work: impl IntoFuture<Output = mongodb::error::Result<T>>) -> Result<T> {
        self.waiter.wait(&self.cancel, work)?.map_err(|why| self.url.failure(told(&why)))
    }

    /// For what follows a failure, even a cancellation.
    pub fn tidy(&self, work: impl IntoFuture) {
        _ = self
            .waiter
            .wait(&Cancel::default(), async { tokio::time::timeout(PATIENCE, work).await });
    }
}
