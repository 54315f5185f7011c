//! Worlds whose store is PostgreSQL, and further identities in them.

use std::sync::OnceLock;

use super::postgres::{Postgres, psql};
use super::{CONFIG, Running, World};

pub const STORE: &str = "STORE_URL";

/// Whether this is the second pass over `both_stores`, in which every world is on PostgreSQL.
pub fn is_on_postgres() -> bool {
    std::env::var("TEST_STORE").is_ok_and(|store| store == "postgres")
}

/// Its files are in memory, and it ends with the sandbox.
pub fn shared_server() -> &'static Postgres {
    static SERVER: OnceLock<Postgres> = OnceLock::new();
    SERVER.get_or_init(|| own_server(""))
}

pub fn own_server(settings: &str) -> Postgres {
    assert!(
        std::env::var_os("TEST_ISOLATED").is_some(),
        "run this through scripts/test.sh"
    );
    Postgres::new("/run", &format!("fsync = off\n{settings}"))
}

impl World {
    /// As `new`, on a database of its own.
    pub fn on(server: &Postgres, keys: &str) -> Self {
        let mut world = Self::new();
        world.set(STORE, &server.new_database());
        world.configure(keys);
        world
    }

    /// A second home on the same database, as another host would be.
    pub fn beside(&self, keys: &str) -> Self {
        let mut other = Self::new();
        other.set(STORE, &self.env[STORE]);
        other.configure(keys);
        other
    }

    /// Starts the daemon of a further identity, whose config is a copy of the world's.
    pub fn member(&self, name: &str) -> Running {
        self.write(
            &CONFIG.replace("config.yaml", &format!("{name}.yaml")),
            self.read(CONFIG),
        );
        self.start(&format!("--identity {name} run"))
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        psql(&self.env[STORE], statements)
    }

    pub fn edit_store(&self, statements: &str) {
        if self.env.contains_key(STORE) {
            self.sql(statements);
        } else {
            rusqlite::Connection::open(self.state("store.db"))
                .unwrap()
                .execute_batch(statements)
                .unwrap();
        }
    }
}
