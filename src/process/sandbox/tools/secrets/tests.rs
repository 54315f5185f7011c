use super::*;

#[test]
fn each_format_loses_its_secrets_and_keeps_its_registries() {
    for (settings, expected) in [
        (
            "@auth0:registry=https://npm.test/\n//npm.test/:_authToken=S\n; _auth=S\nhttps-proxy=http://p:1",
            "@auth0:registry=https://npm.test/\n",
        ),
        (
            "[global]\nuser = true\npassword:S\nextra-index-url =\n  https://me:S/@x@a.test/simple\n  https://b.test:8/@c",
            "[global]\nuser = true\nextra-index-url =\n  https://a.test/simple\n  https://b.test:8/@c\n",
        ),
        (
            "npmScopes:\n  my-auth:\n    npmRegistryServer: \"https://a.test\"\n    npmAuthIdent: S\npassword: |\n  S\nx: 1",
            "npmScopes:\n  my-auth:\n    npmRegistryServer: \"https://a.test\"\npassword: |\nx: 1\n",
        ),
        (
            "[pypi-token]\nown = \"S\"\n[env]\nA_KEY = \"\"\"\nS\n\"\"\"\n[install]\nregistry = { url = \"https://a.test\", token = \"S\" }",
            "[pypi-token]\n[env]\n[install]\nregistry = { url = \"https://a.test\", token = \"\" }\n",
        ),
        (
            "BUNDLE_GEMS__TEST: \"me:S\"\njvmargs=-Xmx2g -Ddb.password=S\nchannel: https://a.test/t/S0123456789abcdef/x",
            "jvmargs=-Xmx2g -Ddb.password=\nchannel: https://a.test/t/withheld/x\n",
        ),
        (
            "maven {\n  credentials {\n    password 'S'\n  }\n}",
            "maven {\n  credentials {\n  }\n}\n",
        ),
        (
            "<a><servers><b>S</b></servers><!--S--><add key=\"ClearTextPassword\" value=\"S\"/><url>http://me:S@a.test</url></a>",
            "<a><url>http://a.test</url></a>",
        ),
        (
            r#"{"a":[{"github-oauth":{"b":"S"}}]}"#,
            "{\n  \"a\": [\n    {}\n  ]\n}",
        ),
    ] {
        assert_eq!(clean_file(settings), expected);
    }
}

#[test]
fn plain_settings_stay_as_they_are() {
    for settings in [
        "default_toolchain = \"stable-x86_64-unknown-linux-gnu\"\n",
        "[source.crates-io]\nreplace-with = \"proxy\"\n[build]\nrustflags = [\n  \"-C\", \"target-cpu=native\",\n]\n",
        "GOPROXY=https://a.test,direct\nGOFLAGS=-mod=readonly\n",
        "nodejs 20.1.0\n",
        "3.12.1\n",
        "only-binary = :all:\ntrusted-host = a.test:8080\nexclude-newer = \"2026-01-01T00:00:00Z\"\n",
        "linker = \"/nix/store/0123456789abcdef0123456789abcdef-cc/bin/cc\"\nurl = \"ssh://git@a.test/x\"\n",
    ] {
        assert_eq!(clean_file(settings), settings);
    }
}

#[test]
fn a_damaged_file_shows_nothing() {
    for settings in ["<a><password>S</a>", "{\"token\": \"S\""] {
        assert!(clean_file(settings).starts_with("agent-worker could not"));
    }
}

#[test]
fn no_secret_is_left_wherever_people_put_one() {
    for settings in [
        "<a><url>jdbc:postgresql://db/x?user=me&amp;password=S3CRET</url><b>-Ddb.password=S3CRET</b><sonar.login>S3CRET</sonar.login></a>",
        r#"{"url": "https://a.test/?token=S3CRET"}"#,
        r#"maven { url "https://a.test"; credentials { username "me"; password "S3CRET" } }"#,
        "//a.test/:_authToken=S3CRET ; https://a.test/tokens",
        "ossrhPasswordProd=S3CRET\npassword2=S3CRET\nsigningKey=a\\\nS3CRET\\\nS3CRET\nPGPASSWORD=S3CRET",
        "channels:\n  - https://a.test/t/ab-S3CRET-4b7a-9f21/own",
        "BUNDLE_GEM__TEST: \"S3CRET/x\"",
        "hook=https://a.test/S3CRETabQcWdErTfYgUhIjOk",
        "{api_key,<<\"S3CRET\">>}.",
    ] {
        let cleaned = clean_file(settings);
        assert!(
            !cleaned.contains("S3CRET") && cleaned != UNREADABLE,
            "{cleaned}"
        );
    }
}

#[test]
fn a_registry_stays_whatever_it_is_called() {
    for settings in [
        "<a><add key=\"nuget-proxy\" value=\"https://a.test\"/><add key=\"auth\" value=\"https://b.test\"/></a>",
        "[repositories]\n  my-maven-proxy: https://a.test\n",
        "[registries]\nown-proxy = { index = \"https://a.test\" }\nauth = { index = \"https://b.test\" }\n",
        "registry=https://acme365platform2024.test/mavenproxy2024internal/\n",
        "[pypi.compass]\ninclude_packages = [\"own-*\"]\n",
        "{mirror_url,<<\"https://a.test\">>}.\n",
        "allow-insecure-host = [\"a.test:8080\"]\npython = \"ref:master\"\nJAVA_OPTS=-XX:+UseG1GC\nGRADLE_USER_HOME=/a\n",
        "maven {\n  credentials(HttpHeaderCredentials) {\n  }\n}\n",
    ] {
        assert_eq!(clean_file(settings), settings);
    }
}
