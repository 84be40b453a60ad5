//! Which product answers, and what it can do. Nothing outside this file asks for a product's name.

use auditorium_contract::choice::Product;
use mongodb::{
    bson::{Bson, Document, doc},
    options::Hint,
};

use super::Index;
use crate::monitor::{Fault, Reason};

/// What a database offers beyond the basics.
#[derive(Debug, Clone, PartialEq)]
pub struct Capabilities {
    /// One command can write to several collections.
    pub bulk_write: bool,
    /// The options for a text index, if it can have one.
    pub text_index: Option<Document>,
    /// One pipeline can give a page and a count.
    pub facet: bool,
    /// The driver may repeat a write by itself.
    pub retryable_writes: bool,
    /// `serverStatus` shows this user the WiredTiger cache.
    pub cache_statistics: bool,
    /// The `storageEngine` option that compresses a new collection.
    pub compression: Option<Document>,
    /// The most writes in one command.
    pub batch_limit: usize,
}

impl Capabilities {
    /// What every product can do.
    pub const WEAKEST: Self = Self {
        bulk_write: false,
        text_index: None,
        facet: false,
        retryable_writes: false,
        cache_statistics: false,
        compression: None,
        batch_limit: 1000,
    };

    /// The names of the switches that are on.
    pub fn offered(&self) -> String {
        self.switches().iter().filter(|(_, is_on)| *is_on).map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
    }

    /// Each switch with its name, for logs and metrics.
    pub fn switches(&self) -> [(&'static str, bool); 6] {
        [
            ("bulk_write", self.bulk_write),
            ("text_index", self.text_index.is_some()),
            ("facet", self.facet),
            ("retryable_writes", self.retryable_writes),
            ("cache_statistics", self.cache_statistics),
            ("compression", self.compression.is_some()),
        ]
    }
}

/// The database, as far as it is known.
#[derive(Debug, Clone)]
pub struct Server {
    /// Never `Auto`.
    pub product: Product,
    /// The version that it claims.
    pub version: String,
    /// What it can do.
    pub capabilities: Capabilities,
}

impl Server {
    /// Whether a sort by `_id` reads the index in order. Older clusters of Azure DocumentDB sort all matches in memory.
    pub(crate) fn sorts_by_index(&self) -> bool {
        !matches!(self.product, Product::AzureDocumentDB | Product::Unknown)
    }

    /// Whether one pipeline can give a sorted page and a count. Amazon keeps an order only if `$sort` comes last.
    pub(crate) fn pages_by_facet(&self) -> bool {
        self.capabilities.facet && self.product != Product::AmazonDocumentDB
    }

    /// Makes a query use `index`. Elastic clusters take only its keys, which elsewhere may fit a user's index too.
    pub(crate) fn hint(&self, index: &Index) -> Hint {
        match self.product {
            Product::AmazonDocumentDBElastic | Product::Unknown => Hint::Keys(index.keys()),
            _ => Hint::Name(index.name().into()),
        }
    }

    /// Whether it is MongoDB itself, and not a product that imitates it.
    pub(crate) fn is_mongodb(&self) -> bool {
        matches!(self.product, Product::MongoDBCommunity | Product::MongoDBEnterprise | Product::Atlas)
    }
}

/// What a server says about itself. A refused command leaves its reply empty.
#[derive(Debug, Default)]
pub struct Replies {
    pub hosts: Vec<String>,
    pub hello: Document,
    pub build_info: Document,
    pub engine_version: Document,
    pub has_cache_statistics: bool,
}

impl Replies {
    pub fn interpret(&self, chosen: Product) -> Result<Server, Fault> {
        let product = if chosen == Product::Auto { self.product()? } else { chosen };
        let version = self.build_info.get_str("version").unwrap_or("unknown").to_owned();
        Ok(Server { product, version, capabilities: self.capabilities(product) })
    }

    /// Versions mislead, and tunnels hide host names, so the replies count as well.
    fn product(&self) -> Result<Product, Fault> {
        let own_name = self.hello.get_str("me").ok().and_then(|address| address.split(':').next());
        let hosts = || self.hosts.iter().map(String::as_str).chain(own_name);
        let is_at = |suffix: &str| hosts().any(|host| host.to_lowercase().ends_with(suffix));
        let modules = self.build_info.get_array("modules").ok().filter(|_| self.build_info.contains_key("gitVersion"));

        if is_at(".mongo.cosmos.azure.com")
            || is_at(".documents.azure.com")
            || self.hello.get_str("setName").ok() == Some("globaldb")
        {
            return Err(Fault::new(
                Reason::UnusableProduct,
                "Azure Cosmos DB for MongoDB (request units) is not supported; use Azure DocumentDB or MongoDB",
            ));
        }
        Ok(if is_at(".mongocluster.cosmos.azure.com") || self.hello.contains_key("internal") {
            Product::AzureDocumentDB
        } else if is_at(".docdb-elastic.amazonaws.com") {
            Product::AmazonDocumentDBElastic
        } else if is_at(".docdb.amazonaws.com") || !self.engine_version.is_empty() {
            Product::AmazonDocumentDB
        } else if is_at(".mongodb.net") {
            Product::Atlas
        } else {
            match modules {
                Some(modules) if modules.contains(&"enterprise".into()) => Product::MongoDBEnterprise,
                Some(_) => Product::MongoDBCommunity,
                None => Product::Unknown,
            }
        })
    }

    fn capabilities(&self, product: Product) -> Capabilities {
        let number = |name| self.hello.get(name).and_then(|value| value.as_i64().or(value.as_i32().map(i64::from)));
        let stated_limit = number("maxWriteBatchSize").and_then(|limit| usize::try_from(limit).ok());
        let basic = Capabilities { batch_limit: stated_limit.unwrap_or(1000).max(1), ..Capabilities::WEAKEST };
        let is_cluster = self.hello.contains_key("setName") || self.hello.get("msg") == Some(&Bson::from("isdbgrid"));
        match product {
            Product::MongoDBCommunity | Product::MongoDBEnterprise | Product::Atlas => Capabilities {
                bulk_write: number("maxWireVersion") >= Some(25),
                text_index: Some(doc! {"default_language": "none"}),
                facet: true,
                retryable_writes: is_cluster,
                cache_statistics: self.has_cache_statistics,
                compression: Some(doc! {"wiredTiger": {"configString": "block_compressor=zstd"}}),
                ..basic
            },
            Product::AzureDocumentDB => Capabilities { text_index: Some(doc! {}), facet: true, ..basic },
            Product::AmazonDocumentDB => {
                // From 8.0.2 it reads like `8.0.2+4.0.12345`; before, like `3.0.17983` for 5.0.
                let version = self.engine_version.get_str("engineVersion").unwrap_or("");
                let numbers: Vec<u32> = version.split(['.', '+']).map_while(|part| part.parse().ok()).collect();
                let is_recent = numbers[..] >= [8, 0, 2][..];
                let compresses_by_itself = number("maxWireVersion") >= Some(25);
                Capabilities {
                    text_index: Some(doc! {}),
                    facet: is_recent,
                    retryable_writes: is_recent,
                    // The least threshold. By default it leaves documents below 2,032 bytes alone, as most records are.
                    compression: (!compresses_by_itself)
                        .then(|| doc! {"documentDB": {"compression": {"enable": true, "threshold": 128}}}),
                    ..basic
                }
            }
            Product::AmazonDocumentDBElastic | Product::Unknown | Product::Auto => {
                Capabilities { batch_limit: basic.batch_limit.min(Capabilities::WEAKEST.batch_limit), ..basic }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: &str) -> Replies {
        let build_info = doc! {"gitVersion": "abc", "modules": ["enterprise"]};
        Replies { hosts: vec![host.into()], build_info, ..Replies::default() }
    }

    #[test]
    fn a_host_name_tells_the_product_unless_the_user_has_chosen() {
        for (host, expected) in [
            ("db.MongoCluster.cosmos.azure.com", Product::AzureDocumentDB),
            ("db.eu-west-1.docdb-elastic.amazonaws.com", Product::AmazonDocumentDBElastic),
            ("db.eu-west-1.docdb.amazonaws.com", Product::AmazonDocumentDB),
            ("db.abcde.mongodb.net", Product::Atlas),
            ("db.mongodb.net.example", Product::MongoDBEnterprise),
        ] {
            assert_eq!(at(host).interpret(Product::Auto).unwrap().product, expected);
            assert_eq!(at(host).interpret(Product::Unknown).unwrap().capabilities, Capabilities::WEAKEST);
        }
        assert!(at("db.mongo.cosmos.azure.com").interpret(Product::Auto).is_err());
    }

    #[test]
    fn amazon_has_facet_from_8_0_2() {
        let has_facet = |version: &str| {
            let replies = Replies { engine_version: doc! {"engineVersion": version}, ..Replies::default() };
            replies.interpret(Product::Auto).unwrap().capabilities.facet
        };
        let versions = ["3.0.17983", "4.0.9", "5.0.2+3.0.1", "8.0.2+4.0.12345", "8.1.0+4.0.1"];
        assert_eq!(versions.map(has_facet), [false, false, false, true, true]);
    }
}
