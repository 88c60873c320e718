use std::path::Path;

use proptest::prelude::*;

use super::*;

/// Generated at run time, so that secret scanners do not flag this file.
fn make_random_text(length: usize) -> String {
    "q7Zx2Lm9Rt4Vb8Kc".chars().cycle().take(length).collect()
}

fn make_private_key(separator: &str) -> String {
    let marker = |word| format!("-----{word} RSA PRIVATE KEY-----");
    [marker("BEGIN"), make_random_text(64), make_random_text(64), make_random_text(10) + "==", marker("END")]
        .join(separator)
}

/// `template` contains `§` in each position of `secret`.
#[track_caller]
fn assert_masked(template: &str, secret: &str) {
    assert_eq!(mask_secrets(&template.replace('§', secret)), template.replace('§', MASK));
}

#[test]
fn provider_tokens_are_masked_in_any_context() {
    let prefixes =
        ["sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "glpat-", "xoxb-1", "npm_", "hf_", "ya29.", "AIza"];
    let mut tokens = prefixes.map(|prefix| prefix.to_owned() + &make_random_text(36)).to_vec();
    tokens.push(format!("AKIA{}", make_random_text(16).to_uppercase()));
    tokens.push(format!("eyJ{0}.eyJ{0}.{0}", make_random_text(20)));
    for token in tokens {
        for template in ["§", "k = \"§\"\n", "密钥§。", r"a\n§ b", "Bearer%20§&", "Use §."] {
            assert_masked(template, &token);
        }
    }
}

#[test]
fn random_values_are_masked_by_their_label() {
    let templates = [
        "postgres://app:§@db/shop",
        "redis://:§@cache",
        "origin\thttps://§@git.internal/app.git (fetch)",
        "aws_secret_access_key = §\n",
        "\"apiKey\": \"§\",",
        r#"{\"client_secret\":\"§\"}"#,
        "//registry.npmjs.org/:_authToken=§",
        "Authorization: Bearer §\n",
        "const API_TOKEN: &str = \"§\";",
        "os.environ['SERVICE_TOKEN'] = '§'",
        "MINIO_SK=§\r\n",
        "GET /v1?access_token=§&page=2",
    ];
    templates.iter().for_each(|template| assert_masked(template, &make_random_text(40)));
}

#[test]
fn passwords_are_masked_by_their_label() {
    let templates = [
        "password = \"§\"",
        "db:\r\n  password: §\r\n",
        "DB_PWD=§\nREDIS_PW=§",
        "\"Server=db;User Id=sa;Password=§;Encrypt=true\"",
        "spring.datasource.password=§\n",
        "<password>§</password>",
        "<add key=\"ClearTextPassword\" value=\"§\" />",
        "define('DB_PASSWORD', '§');",
        "- name: DB_PASSWORD\n  value: \"§\"\n",
        "mysql --password=§ shop",
    ];
    for password in [["Xk9#mP2", "$vL7@qR4!"].concat(), ["Summer", "2031"].concat()] {
        templates.iter().for_each(|template| assert_masked(template, &password));
    }
    assert_masked("amqp://me:§@host/", "p@ss!1");
    assert_masked("SECRET_KEY = '§'", &format!("django-insecure-{}#(!^", make_random_text(40)));
}

#[test]
fn most_generated_keys_are_recognized_as_random() {
    let mut generator = fastrand::Rng::with_seed(2027);
    for alphabet in ["0123456789abcdef".to_owned(), ('0'..='z').filter(char::is_ascii_alphanumeric).collect()] {
        let mut make_key =
            || (0..32).map(|_| char::from(*generator.choice(alphabet.as_bytes()).unwrap())).collect::<String>();
        let missed_count =
            (0..2000).filter(|_| !mask_secrets(&format!("token = '{}'", make_key())).contains(MASK)).count();
        assert!(missed_count < 20, "{missed_count} of 2000 keys of the alphabet {alphabet}");
    }
}

#[test]
fn kubernetes_secret_values_are_masked_and_other_objects_are_not() {
    let config_map = "kind: ConfigMap\ndata:\n  mode: ZmFzdA==\n";
    let templates = [
        format!(
            "{config_map}---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: shop\ndata:\n  db: §\n---\n{config_map}"
        ),
        "apiVersion: v1\r\ndata:\r\n  db: \"§\"\r\nkind: Secret\r\ntype: Opaque\r\n".into(),
        "+kind: Secret\n+stringData:\n+  file: |\n+    §\n+  other: {{ .Values.other }}\n".into(),
        "{\n  \"data\": {\n    \"db\": \"§\"\n  },\n  \"kind\": \"Secret\"\n}".into(),
    ];
    templates.iter().for_each(|template| assert_masked(template, "aHVudGVy"));
}

#[test]
fn private_keys_are_masked_with_any_line_separator() {
    for separator in ["\n", "\r\n", "\n    ", r"\n", " ", "\\n\" +\n  \"", "\");\n  pem.append(\"", "\n# "] {
        let text = format!("before\n{}\nafter\n", make_private_key(separator));
        let masked = mask_secrets(&text);
        assert!(!masked.contains(&make_random_text(4)), "{masked}");
        assert!(masked.starts_with("before\n") && masked.ends_with("\nafter\n"));
        assert_eq!(masked.lines().count(), text.lines().count());
    }
}

#[test]
fn ordinary_code_is_not_masked() {
    let certificate = make_private_key("\n").replace("RSA PRIVATE KEY", "CERTIFICATE");
    let code = [
        "<div class=\"sk-fading-circle-container-2\">",
        "the task-runner-configuration-Of-2024 and disk-usage-threshold-percent",
        "postgres://user:${DB_PASSWORD}@db, https://user:password@host, f\"mysql://{user}:{pw}@{host}\"",
        "postgres://postgres:postgres@localhost/test POSTGRES_PASSWORD=postgres PWD=/srv/app2",
        "http://localhost:8080/@scope/name ssh://git@host:22/repo",
        "const apiKey = openAiGpt4ApiKey\nconnect(password=args.password2, token=token)",
        "let token = parse_sha256_token_from_header(request);\npassword = getPasswordFromEnvironment\n",
        "secret: OAUTH2_CLIENT_SECRET_NAME\ntoken = base64EncodedAccessToken;",
        "password: \"Enter a password\", password_file = \"/run/db1\", PASSWORD=$DB_PASSWORD2",
        "\"AWS::IAM::AccessKey\": \"62d91b17309e76c8\"",
        "--- PASS: TestLogin2 (0.00s)\npass: 12\nPASS=1",
        "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") { run(this); } // -----END PRIVATE KEY-----",
        &certificate,
    ];
    for code in code {
        assert_eq!(mask_secrets(code), code);
    }
}

fn encode_utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn secrets_are_masked_in_utf16_and_between_colour_codes() {
    let (redactor, value) = (Redactor::default(), make_random_text(24));
    let text = format!("\u{feff}# 密钥\r\ntoken = \"{value}\"\r\n");
    let expected = String::from_utf8(redactor.redact(text.as_bytes()).bytes).unwrap();
    assert!(!expected.contains(&value));
    assert_eq!(redactor.redact(&encode_utf16(&text)).bytes, encode_utf16(&expected));
    assert_masked("\x1b[01;31m\x1b[KAPI_TOKEN\x1b[m\x1b[K=§\n", &value);
}

#[test]
fn values_of_credential_files_are_masked_without_their_label() {
    let files = [
        (".env", "# note\r\nexport API_TOKEN=§ # mine\r\nPORT=8080\r\n"),
        (".dev.vars", "\u{feff}SESSION_KEY='§'"),
        (".npmrc", "registry=https://mirror.internal/\n//mirror.internal/:_authToken=§\n"),
        ("terraform.tfvars", "region = \"eu-west-1\"\ndb_password = \"§\"\n"),
        ("service-account.json", r#"{"type":"service_account","private_key":"§"}"#),
        (".git/config", "[remote \"origin\"]\n\turl = https://me:§@git.internal/app.git\n"),
        (".netrc", "machine git.internal login me password §\n"),
        (".pgpass", "db:5432:shop:me:§\n"),
    ];
    for (path, template) in files {
        let content = template.replace('§', "plain-words-only-in-here");
        for bytes in
            [content.clone().into_bytes(), encode_utf16(&format!("\u{feff}{}", content.trim_start_matches('\u{feff}')))]
        {
            let redactor = Redactor::default().for_file(Path::new(path), &bytes).into_owned();
            assert_eq!(redactor.mask_text(&content), template.replace('§', MASK), "{path}");
            assert_eq!(redactor.mask_text("got plain-words-only-in-here!"), format!("got {MASK}!"), "{path}");
        }
    }
}

#[test]
fn a_known_value_that_is_a_plain_word_is_masked_only_after_a_label() {
    let redactor = Redactor::default()
        .with_values(list_credential_values(Path::new(".env"), b"DB_PASSWORD=orange\nMODE=production"));
    assert_eq!(
        redactor.mask_text("an orange in production, password: orange"),
        format!("an orange in production, password: {MASK}")
    );
}

#[test]
fn removing_credentials_keeps_the_other_settings() {
    let templates = [
        "registry=https://mirror.internal/\n//mirror.internal/:_authToken=§\nignore-scripts=true\n",
        "[global]\nindex-url = https://me:§@mirror.internal/simple\n",
        "[registries.team]\nindex = \"sparse+https://mirror.internal/\"\ntoken = \"§\"\ncredential-provider = \"cargo:token\"\n",
        "<server><id>team</id><username>me</username><password>§</password></server>",
    ];
    for template in templates {
        assert_eq!(remove_credentials(&template.replace('§', "tangerine")), template.replace('§', ""));
    }
}

#[test]
fn only_placeholders_of_the_same_key_are_recognized() {
    let directory = tempfile::tempdir().unwrap();
    let load_key = |name| PlaceholderKey::load_or_create(&directory.path().join(name)).unwrap();
    let redacted = Redactor::new(load_key("first")).redact(format!("token={}", make_random_text(20)).as_bytes());
    assert_eq!(load_key("first").find_placeholders(&redacted.bytes), Vec::from_iter(redacted.secrets.into_keys()));
    assert_eq!(
        load_key("first").find_placeholders(b"[masked secret] [masked secret 0123456789ab] [masked secret "),
        []
    );
    assert_eq!(load_key("second").find_placeholders(&redacted.bytes), []);
}

#[test]
fn repeated_partial_matches_keep_the_line_count() {
    for fragment in ["eyJ", "://a:", "token=", "-----BEGIN PRIVATE KEY-----", "sk-", "kind: Secret"] {
        assert_eq!(mask_secrets(&fragment.repeat(10_000 / fragment.len())).lines().count(), 1);
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]
    #[test]
    fn a_stream_is_masked_like_the_whole_text(piece_length in 1..200usize, padding_length in prop::sample::select(vec![0, 16_300, 40_000])) {
        let redactor = Redactor::default().with_values(["plain-words-only".to_owned()]);
        let text = format!("ghp_{} plain-words-only\n{}\nkind: Secret\ndata:\n  db: aHVudGVy\nend", make_random_text(36), make_private_key("\n"));
        let (padding, mut stream, mut output) = (" ".repeat(padding_length), StreamRedactor::new(&redactor), Vec::new());
        for piece in [padding.as_bytes()].into_iter().chain(text.as_bytes().chunks(piece_length.max(padding_length / 400))) {
            stream.push_bytes(piece);
            output.extend(stream.take_complete_lines());
        }
        output.extend(stream.take_remainder());
        prop_assert_eq!(String::from_utf8(output)?, padding + str::from_utf8(&redactor.redact(text.as_bytes()).bytes)?);
    }

    #[test]
    fn masking_any_text_keeps_the_line_count(parts in prop::collection::vec(prop::sample::select(vec![
        "password", "TOKEN", "=", ": ", "\"", "'", "\\", "\n", "\0", "\x1b[", "m", "密", "://", "@", "<", ">", "a1b2c3d4e5f6g7h8", " ",
        "kind: Secret\n", "data:", "---", "{", "value", ",", "sk-", "\t",
    ]), 0..40)) {
        let text = parts.concat();
        prop_assert_eq!(mask_secrets(&text).matches('\n').count(), text.matches('\n').count());
        prop_assert!(remove_credentials(&text).len() <= 3 * text.len());
    }
}
