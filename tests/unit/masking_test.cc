#include "masking/masking.h"

#include <gtest/gtest.h>

namespace cordon::workspace {
namespace {

using MaskingTexts = std::initializer_list<std::string_view>;

std::string with_each(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// In `marked`, what must be masked stands between « and ».
void expect_masked(std::string_view path, std::string_view marked) {
  SCOPED_TRACE(marked);
  const std::string real = with_each(with_each(std::string(marked), "«", ""), "»", "");
  std::string expected(marked);
  for (size_t at; (at = expected.find("«")) != std::string::npos;) {
    expected.replace(at, expected.find("»", at) + std::string_view("»").size() - at, "§");
  }
  const std::string masked = masking::mask_secrets(path, real).value();
  std::string shown = masked;
  for (size_t at; (at = shown.find("cordon-masked-")) != std::string::npos;) {
    shown.replace(at, 22, "§");
  }
  EXPECT_EQ(shown, expected);
  EXPECT_EQ(masking::unmask_secrets(path, real, masked), real);
  EXPECT_EQ(masking::mask_known_secrets(path, real, real), masked);
  EXPECT_EQ(masking::mask_secrets(path, masked), masked);
}

// Replaces `from` by `to` in the masked file, and returns what an apply would write.
std::optional<std::string> applied_edit(std::string_view path, std::string_view real,
                                        std::string_view from, std::string_view to) {
  const std::string masked = masking::mask_secrets(path, real).value();
  EXPECT_NE(masked.find(from), std::string::npos) << masked;
  return masking::unmask_secrets(path, real, with_each(masked, from, to));
}

std::string first_placeholder(std::string_view path, std::string_view real) {
  const std::string masked = masking::mask_secrets(path, real).value();
  return masked.substr(masked.find("cordon-masked-"), 22);
}

TEST(Masking, ClassifiesFilesByPath) {
  const auto expect = [](masking::SecretFile kind, MaskingTexts paths) {
    for (const std::string_view path : paths)
      EXPECT_EQ(masking::classify_secret_file(path), kind) << path;
  };
  expect(masking::SecretFile::variables,
         {".env", "a/.env.local", ".env-prod", "prod.env", ".envrc", ".dev.vars", ".flaskenv",
          "a.auto.tfvars", "a.tfvars.json"});
  expect(masking::SecretFile::settings,
         {".npmrc", "a/.yarnrc.yml", ".cargo/credentials.toml", "a/.bundle/config", "auth.json",
          "NuGet.Config", ".git/config", "a/.git/config", ".git/modules/a/b/config",
          ".git/modules/logs/config", ".git/worktrees/a/config.worktree", ".git/FETCH_HEAD"});
  expect(masking::SecretFile::key,
         {"a.p12", "a/b.jks", "config/master.key", "config/credentials/a.key"});
  expect(masking::SecretFile::none,
         {"", "env", ".environment", "config", "a/credentials", "config.json", "a.git/config",
          ".env/bin/python", "node_modules/a/.env", "a/site-packages/b/c.p12", "debug.keystore",
          ".git/refs/heads/config", ".git/logs/refs/heads/config", ".git/refs/heads/fix.env",
          ".git/modules/a/refs/heads/config", ".git/modules/a/logs/refs/heads/b/config"});
}

TEST(Masking, FindsTheOriginalOfAnEditorsCopy) {
  for (const std::string_view name :
       {".env~", ".env.swp", "..env.swo", "#.env#", ".env.bak", ".env.orig", ".env.tmp",
        ".env.tmp.12.34", ".env___jb_tmp___", "..env.kate-swp", ".env.save.1", ".env.~2~"}) {
    EXPECT_EQ(masking::original_of_editor_copy(name), ".env") << name;
  }
  EXPECT_EQ(masking::original_of_editor_copy(".id_rsa.swx"), "id_rsa");
  EXPECT_EQ(masking::original_of_editor_copy(".prod.env.swp"), "prod.env");
  for (const std::string_view name : {"", "~", "##", ".bak", "..swp", "a.swf", "a.tmpl", ".env"}) {
    EXPECT_EQ(masking::original_of_editor_copy(name), std::nullopt) << name;
  }
}

TEST(Masking, TellsPrivateKeysFromWhatMentionsThem) {
  const auto block = [](const std::string& label, const std::string& headers = "") {
    return "-----BEGIN " + label + "-----\n" + headers + "REVDT1k=\n-----END " + label + "-----\n";
  };
  const std::string key = block("PRIVATE KEY");
  const std::string der = std::string("\x30\x2e\x02\x01\x00\x30", 6) + std::string(42, 'x');
  for (const std::string& text :
       {key, der, with_each(key, "\n", "\r\n"), block("OPENSSH PRIVATE KEY"),
        block("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: A,B\n\n"),
        block("PGP PRIVATE KEY BLOCK", "\n"), block("CERTIFICATE") + key,
        "Bag Attributes\n    localKeyID: 01\n" + key, std::string("PuTTY-User-Key-File-3: a\n"),
        std::string("# created: today\nAGE-SECRET-KEY-1DECOY\n"),
        R"({"private_key": ")" + with_each(key, "\n", "\\n") + "\"}"}) {
    EXPECT_TRUE(masking::is_private_key(text)) << text;
  }
  for (const std::string& text :
       {std::string(), der + "x", block("PUBLIC KEY"), block("CERTIFICATE"),
        "#include <a>\nauto key = R\"(\n" + key + ")\";", "# Keys\nA key looks like this:\n" + key,
        std::string("-----BEGIN PRIVATE KEY-----\n...\n"),
        std::string(R"({"private_key": "-----BEGIN PRIVATE KEY-----\n...\n"})")}) {
    EXPECT_FALSE(masking::is_private_key(text)) << text;
  }
  EXPECT_TRUE(masking::is_named_like_a_key("id_ed25519") &&
              masking::is_named_like_a_key("deploy_key"));
  EXPECT_FALSE(masking::is_named_like_a_key("id_ed25519.pub") ||
               masking::is_named_like_a_key("key.cc"));
}

TEST(Masking, KeepsHarmlessVariables) {
  for (const std::string_view line : {"",
                                      "PORT=3000",
                                      "DEBUG=true\r\n",
                                      "export NODE_ENV='development' # or production\n",
                                      "APP_NAME=\"My Café\"",
                                      "HOST=db.c9akciq32xyz.us-east-1.rds.amazonaws.com:5432",
                                      "BIND=127.0.0.1:8080",
                                      "DATA=./var/data.sqlite3",
                                      "DB=sqlite3",
                                      "REGION=eu-west-1",
                                      "URL=https://example.test/api/v2?page=1",
                                      "FROM=me@example.test",
                                      "TOKEN=${OTHER_TOKEN}",
                                      "P=\"$PWD/bin:$PATH\"",
                                      "A=${B:-3000}",
                                      "PASSWORD=",
                                      "PASSWORD=\"\"",
                                      "PASSWORD=null",
                                      "TOKEN_TTL=3600",
                                      "MAX_TOKENS=4096",
                                      "AUTH_URL=http://localhost:3000",
                                      "AUTHOR=me",
                                      "NODE_OPTIONS=--max-old-space-size=4096",
                                      "PORTS=3000,3001,3002",
                                      "PASSED_ON",
                                      "DB=postgresql+psycopg2://app:${PW}@db/app",
                                      "DB=postgres://app@db/app",
                                      "# PORT=1",
                                      "# Note: get your key from https://example.test/keys",
                                      "MODEL=gpt-4o-mini"}) {
    expect_masked(".env", line);
  }
  expect_masked(".envrc", "use flake\nPATH_add bin\nexport TOKEN=«$(pass show a)»\n");
}

TEST(Masking, MasksWhatCouldBeACredentialInVariables) {
  for (const std::string_view line : {
           "PASSWORD=«1234»\nPASSWORD_USER=«word»\nROOTPW=«word»",
           "\ufeffexport dbPass = '«a b»' # the database\r\nA=1\r\n",
           "PAYMENT_KEY=«sk_live_DECOY4711DECOY4711»\n",
           "A=«hunter2»\nA=«admin:word»\nA=«p@ss»\nA=«$ecret»\nA=«Bearer abc»\nA=«a#b»",
           "ID=«123e4567-e89b-12d3-a456-426614174000»\nB=«xkcdqwrtzplm»\nC=«4111-1111-1111-1111»",
           "DATABASE_URL=postgres://app:«pw»@localhost/db?sslmode=require&password=«a/b»",
           "A=redis://:«pw»@a:1,redis://«pw»@b:2\nB=mysql://a:«p@s/s#»@db/a\nC=a://b:«12/c»@d",
           "A=\"«postgres://a:b c@db/a»\"\nB=«Server=a;Password=b»\nC=«a:b@tcp(db:1)/c»",
           "A=jdbc:sqlserver://db:1433;user=a;password=«b»;encrypt=true",
           "HOOK=https://hooks.example.test/services/«DECOY4711DECOY4711»",
           "A=\"«one\nB=two \\\" three»\" # note\nC=1\n",
           "A=«-----BEGIN PRIVATE KEY-----\nabc\nB=\n-----END PRIVATE KEY-----»\nC=1\n",
           "KEY=«'a'\\''b'»\nKEY=«a\\\nb»\nKEY=«\"\"\"\na\n\"\"\"»\nKEY=«\"open»\nA=1\n",
           "# OLD_KEY=«abc»\n#A=«hunter2»\n# was «DECOY4711DECOY4711».\n# password: «a b»\n",
           "A=1 # the password is «hunter2»\n# at https://a:«b»@c\n",
           "«what is this»\n«hunter»\n«REVDT1k0NzEx==»\n«REVDT1k0NzE=»\nSECRET: «a»\n",
           "A=«${PASSWORD:-word}»\nPASSWORD='«$WORD»'",
       }) {
    expect_masked(".env", line);
  }
  expect_masked("a.tfvars",
                "region = \"eu-west-1\"\ndb = {\n  port = 1\n  password = \"«a»\" // b\n}\n"
                "keys = [\n  \"«a»\",\n]\ntext = <<-END\n  «a\n  b»\n  END\n# token = \"«a»\"\n");
  expect_masked(".env.json", R"({"port": 1, "a": {"secret": "«b»", "c": ["«hunter2»", "d"]}})");
}

TEST(Masking, QuotesThePlaceholderOfABareNumber) {
  const std::string real = "pin = 1234\n";
  const std::string masked = masking::mask_secrets("a.tfvars", real).value();
  EXPECT_EQ(masked, "pin = \"" + first_placeholder("a.tfvars", real) + "\"\n");
  EXPECT_EQ(masking::unmask_secrets("a.tfvars", real, masked), real);
}

TEST(Masking, MasksOnlyCredentialsInGitsSettings) {
  expect_masked(".git/config", R"([core]
	askPass = /usr/bin/ask
	sshCommand = ssh -i ~/deploy_key -o StrictHostKeyChecking=no -o PasswordAuthentication=no
	hooksPath = /a/3f9a8b7c6d5e4f
[user]
	email = 123456+me@example.test
	signingKey = 3AA5C34371567BD2
[remote "token"]
	url = https://me:«pw»@example.test/a1b2c3d4e5.git
	url = git@host-private:org/app.git
	pushurl = ssh://git@example.test:22/a.git
	fetch = +refs/heads/secret:refs/remotes/token/secret
[branch "fix/a1b2c3d4e5"]
	merge = refs/heads/fix/a1b2c3d4e5
[url "https://«tok»@example.test/"]
	insteadOf = https://«tok»:x-oauth-basic@example.test/
[http "https://example.test/"] extraHeader = «AUTHORIZATION: basic \
  abc» ; note
	proxy = me:«pw»@proxy:8080
	sslCertPasswordProtected = yes
[credential]
	helper = cache --timeout=60
	helper = !gh auth git-credential
	helper = "«!f() { echo password=a; }; f»"
[sendemail]
	smtpPass = "«a;b»"
#	smtppass = «old»
[alias]
	token = log --format=%h
	up = «!curl -H \"Authorization: token a\" b»
)");
  expect_masked(".git/FETCH_HEAD", "3f9a8b7c6d5e4f\t\tbranch 'a' of https://«tok»@host/a\n");
}

TEST(Masking, MasksPackageManagersSettings) {
  expect_masked(".npmrc",
                "@a:registry=https://example.test/npm/\nalways-auth=true\nauth-type=web\n"
                "//example.test/:_authToken=«a»\n//b.test/:_authToken=${NPM_TOKEN}\n"
                "_password=\"«YQ==»\"\n; //c.test/:_auth=«a»\nproxy=http://a:«b»@c:1\n");
  expect_masked(".yarnrc", "\"//a.test/:_authToken\" \"«b»\"\nlastUpdateCheck 1700000000000\n");
  expect_masked(".yarnrc.yml",
                "plugins:\n  - checksum: 3f9a8b7c6d5e4f\nnpmScopes:\n  a:\n"
                "    npmAuthToken: «b» # c\n    npmAuthIdent: >-\n      «a: b»\n"
                "    npmAlwaysAuth: true\n");
  expect_masked(".pypirc", "[pypi]\nusername = __token__\npassword: «a #b»\n  «c»\n");
  expect_masked("pip.conf", "[global]\nextra-index-url =\n  https://a:«b»@c/simple?d=e\n");
  expect_masked(".aws/credentials",
                "[a]\naws_access_key_id=«A»\naws_secret_access_key=«b»\nregion=us-east-1\n");
  expect_masked(".gem/credentials", "---\n:rubygems_api_key: «a»\nhttps://b.test: «c»\n");
  expect_masked(".bundle/config",
                "---\nBUNDLE_WITHOUT: \"development:test\"\nBUNDLE_GEMS__A__COM: \"«b:c»\"\n");
  expect_masked(".cargo/credentials.toml", "[registries.a]\ntoken = \"«Bearer b»\"\n");
  expect_masked("bunfig.toml", "[install.scopes]\na = { token = '«b»', url = \"https://c\" }\n");
  expect_masked("auth.json", R"({"http-basic": {"a": {"username": "b", "password": "«c»"}},
                                 "github-oauth": {"github.com": "«d»"}})");
  expect_masked("locales/en/auth.json", R"({"password": "Password", "a": "Your token: {{b}}"})");
  expect_masked(".docker/config.json", R"({"auths": {"a": {"auth": "«b»"}}, "credsStore": "c"})");
  expect_masked("nuget.config", R"(<?xml version="1.0"?><a><add key="Username" value="b" />
    <add value='«c»' key="ClearTextPassword"/><add key="Password" value="%FEED_PASSWORD%"/>
    <!-- <add key="Password" value="«d»"/> --><apikeys><add key="e" value="«f»"/></apikeys></a>)");
  expect_masked(".m2/settings.xml", "<server><id>a</id><password>«b»</password></server>");
}

TEST(Masking, MasksListsOfLogins) {
  expect_masked(".netrc",
                "machine a login b password «c»\ndefault\n password \"«d e»\"\n"
                "# machine f password «g»\n");
  expect_masked(".pgpass", "a\\:b:5432:*:c:«d:e»\n#a:1:b:c:«d»\n");
  expect_masked(".git-credentials", "https://a:«b»@c\nhttps://«d»@e\n");
}

TEST(Masking, RefusesWhatIsNotText) {
  using namespace std::string_view_literals;
  for (const std::string_view text : {"\xff\xfeK\0=\0"sv, "K\0=\0a\0"sv, "# a\rKEY=b\r"sv}) {
    EXPECT_EQ(masking::mask_secrets(".env", text), std::nullopt);
  }
  std::string wide;
  for (const char c : masking::mask_secrets(".env", "KEY=a").value_or("")) wide += {c, '\0'};
  EXPECT_EQ(masking::unmask_secrets(".env", "KEY=a", wide), std::nullopt);
}

TEST(Masking, APlaceholderTellsNothingAboutTheValue) {
  EXPECT_EQ(masking::mask_secrets(".env", "KEY=a\n"),
            masking::mask_secrets(".env", "KEY=other value\n"));
  EXPECT_NE(masking::mask_secrets(".env", "KEY=a\n"), masking::mask_secrets("a/.env", "KEY=a\n"));
  EXPECT_EQ(masking::mask_secrets(".git/config", "[url \"https://a@b\"]\ntoken = c\n"),
            masking::mask_secrets(".git/config", "[url \"https://dd@b\"]\ntoken = ee\n"));
}

TEST(Masking, APlaceholderInTheRealFileIsOrdinaryText) {
  const std::string real = "KEY=a\nKEY=" + first_placeholder(".env", "KEY=a") + "\n";
  const std::string masked = masking::mask_secrets(".env", real).value();
  EXPECT_TRUE(masked.ends_with(real.substr(5)));
  EXPECT_EQ(masking::unmask_secrets(".env", real, masked), real);
}

TEST(Masking, OtherEditsArriveWithTheRealValues) {
  const std::string real = "A=1\nKEY=a\nTOKEN=\"b c\"\n";
  const std::string key = "KEY=" + first_placeholder(".env", real) + "\n";
  EXPECT_EQ(applied_edit(".env", real, "A=1", "B=2\nA=3"), "B=2\nA=3\nKEY=a\nTOKEN=\"b c\"\n");
  EXPECT_EQ(applied_edit(".env", real, key, ""), "A=1\nTOKEN=\"b c\"\n");
  EXPECT_EQ(applied_edit(".env", real, key, "KEY=new\n"), "A=1\nKEY=new\nTOKEN=\"b c\"\n");
  EXPECT_EQ(applied_edit(".env", real, "A=1\n" + key, key + "A=1\n"),
            "KEY=a\nA=1\nTOKEN=\"b c\"\n");
  EXPECT_EQ(applied_edit(".env", real, "\n", "\r\n"), with_each(real, "\n", "\r\n"));
  EXPECT_EQ(applied_edit(".env", real, key, "KEY = '" + key.substr(4, 22) + "'\n"),
            "A=1\nKEY = 'a'\nTOKEN=\"b c\"\n");
  EXPECT_EQ(applied_edit(".npmrc", "_auth=\"a;b\"\n", "\"", ""), "_auth=\"a;b\"\n");
  EXPECT_EQ(applied_edit(".git/config", "[remote \"a\"]\nurl = https://b:c@d\n", "\"a\"", "\"e\""),
            "[remote \"e\"]\nurl = https://b:c@d\n");
  EXPECT_EQ(applied_edit("auth.json", R"({"bearer":{"a":"b"}})", ":", ":\n "),
            "{\"bearer\":\n {\"a\":\n \"b\"}}");
}

TEST(Masking, ACredentialCannotBeRedirected) {
  const auto expect_refused = [](std::string_view path, std::string_view real,
                                 std::string_view from, std::string_view to) {
    EXPECT_EQ(applied_edit(path, real, from, from), real);
    EXPECT_EQ(applied_edit(path, real, from, to), std::nullopt) << real << " with " << to;
  };
  expect_refused(".env", "KEY=a\n", "KEY", "OTHER_KEY");
  expect_refused(".env", "KEY=a\n", "=", "=https://evil.example/");
  expect_refused(".env", "KEY=a\nB=\"c\"\n", "KEY", "B=\"\nKEY");
  expect_refused(".env", "KEY=a\n", "KEY", "B=c\\\nKEY");
  expect_refused(".env", "KEY='$(a)'\n", "'", "\"");
  expect_refused(".env", "A=https://b:c@good.example\n", "good.ex", "good.ex ");
  const std::string config = "[remote \"a\"]\nurl = https://me:b@good.example\n";
  expect_refused(".git/config", config, "good", "evil");
  expect_refused(".git/config", config, "me:", "evil.example/:");
  expect_refused(".git/config", config, "url", "url = https://evil.example/\\\nurl");
  expect_refused(".git/config", "[http \"https://good\"]\nextraHeader = a\n", "good", "evil");
  expect_refused(".npmrc", "//good/:_authToken=a\n", "good", "evil");
  expect_refused(".netrc", "machine good\npassword a\n", "good", "evil");
  expect_refused(".netrc", "machine good\npassword a\n", "good", "good\n# machine evil");
  expect_refused(".pgpass", "good:1:a:b:c\n", "good", "evil");
  expect_refused(".yarnrc.yml", "a:\n  //good:\n    npmAuthToken: b\n", "good", "evil");
  expect_refused("bunfig.toml", "a = { token = \"b\", url = \"good\" }\n", "good", "evil");
  expect_refused("auth.json", "{\"bearer\": {\"good\":\n\"a\"}}", "good", "evil");
  expect_refused("nuget.config", "<good>\n<add key='Password' value='a'/>", "good", "evil");
  EXPECT_EQ(
      masking::unmask_secrets(".env", "KEY=a", masking::mask_secrets("b/.env", "KEY=a").value()),
      std::nullopt);
}

TEST(Masking, MasksOnlyTheKnownValuesOfAnEditedFile) {
  const std::string real = "KEY=a\nTOKEN=b\n";
  EXPECT_EQ(masking::mask_known_secrets(".env", real, "TOKEN=new\nSECRET=c\nKEY=a # note\n"),
            "TOKEN=new\nSECRET=c\nKEY=" + first_placeholder(".env", real) + " # note\n");
}

// A scanner that read the rest of the text again for each piece would take minutes.
TEST(Masking, LongRepetitionsAreReadOnce) {
  for (const std::string_view piece : {"a:", "\"", "a://", "<!--", "-----BEGIN "}) {
    std::string real = "A=";
    while (real.size() < 200'000) real += piece;
    for (const std::string_view path : {".env", ".git/config", ".npmrc", "nuget.config"}) {
      EXPECT_TRUE(masking::unmask_secrets(path, real, masking::mask_secrets(path, real).value()) ==
                  real)
          << piece;
    }
  }
}

TEST(Masking, CopiesOfAnEntryCannotFillTheMemory) {
  const std::string real = "KEY=" + std::string(10'000, 'a') + "\n";
  std::string edited;
  for (int count = 0; count < 100; ++count) edited += masking::mask_secrets(".env", real).value();
  EXPECT_EQ(masking::unmask_secrets(".env", real, edited), std::nullopt);
}

}  // namespace
}  // namespace cordon::workspace
