//! Signing in to Azure DocumentDB with Microsoft Entra, which the URL asks for as `MONGODB-OIDC`.

use std::sync::Arc;

use futures::FutureExt;
use mongodb::options::{
    AuthMechanism, ClientOptions,
    oidc::{Callback, IdpServerResponse},
};
use secrecy::ExposeSecret;

use crate::{
    monitor::{Fault, Reason},
    net::entra::{Credential, Identity, resource},
};

/// Has the driver use our tokens. Its own way, `ENVIRONMENT:azure`, knows only the machine's identity and not a pod's.
pub async fn sign_in(options: &mut ClientOptions) -> Result<(), Fault> {
    let Some(sign_in) = options.credential.as_mut().filter(|it| it.mechanism == Some(AuthMechanism::MongoDbOidc))
    else {
        return Ok(());
    };
    let property = |name| sign_in.mechanism_properties.as_ref().and_then(|it| it.get_str(name).ok());
    if property("ENVIRONMENT").is_some_and(|environment| environment != "azure") {
        return Ok(());
    }
    let resource = property("TOKEN_RESOURCE").unwrap_or(resource::OPEN_SOURCE_DATABASES).to_owned();
    let identity = Identity { client_id: sign_in.username.take(), ..Identity::default() };
    let credential = Credential::new(&identity, &resource, "Database/ConnectionString");
    let credential = Arc::new(credential.map_err(|error| Fault::new(Reason::NoToken, error))?);
    // The driver would pass this failure off as a refusal by the database.
    credential.token().await?;
    sign_in.mechanism_properties = None;
    sign_in.oidc_callback = Callback::machine(move |_| {
        let credential = credential.clone();
        async move {
            let token = credential.token().await.map_err(std::io::Error::other)?;
            Ok(IdpServerResponse::builder().access_token(token.secret.expose_secret().to_owned()).build())
        }
        .boxed()
    });
    Ok(())
}
