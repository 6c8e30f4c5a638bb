//! Layouts, views and independent transfers, held against a model that lists every byte.

mod batches;
mod layouts;
mod model;
mod routes;
mod store;
mod transfers;
mod views;
