"""Keys, random ids and the order in which cryptographic work ends, are the same when a call resumes."""

import json

KEYS = """
import node from "node:crypto";
import { promisify } from "node:util";
const { subtle } = crypto;
const hex = (bytes) => new Uint8Array(bytes).toHex();
const jwk = (key) => key.export({ format: "jwk" });
const web = async (algorithm, usages) => {
  const made = await subtle.generateKey(algorithm, true, usages);
  return Promise.all((made.type ? [made] : Object.values(made)).map((key) => subtle.exportKey("jwk", key)));
};
const rsa = { modulusLength: 1024, publicExponent: new Uint8Array([1, 0, 1]), hash: "SHA-256" };
const locked = await subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
const keys = JSON.stringify([
  locked.extractable,
  hex(await subtle.sign("HMAC", locked, new Uint8Array(1))),
  ...await Promise.all([
    web({ name: "AES-GCM", length: 256 }, ["encrypt"]),
    web({ name: "RSA-OAEP", ...rsa }, ["encrypt", "decrypt"]),
    web({ name: "RSASSA-PKCS1-v1_5", ...rsa }, ["sign", "verify"]),
    web({ name: "ECDSA", namedCurve: "P-256" }, ["sign", "verify"]),
    web({ name: "ECDH", namedCurve: "P-384" }, ["deriveBits"]),
    web("Ed25519", ["sign", "verify"]),
    web("X25519", ["deriveBits"]),
  ]),
  Object.values(node.generateKeyPairSync("ed25519")).map(jwk),
  await promisify(node.generateKeyPair)("rsa", {
    modulusLength: 1024,
    publicKeyEncoding: { type: "spki", format: "der" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  }),
  await new Promise((done) => node.generateKeyPair("x25519", {}, (_, key) => done(jwk(key)))),
  jwk(await promisify(node.generateKey)("aes", { length: 128 })),
  node.createECDH("prime256v1").generateKeys("hex"),
  hex(await promisify(node.randomFill)(new Uint8Array(16))),
]);
await Deno.writeTextFile("data/keys.json", keys);
"""


def test_the_keys_that_were_saved_before_a_wait_are_those_sent_after_it(server, api):
    api.route("POST", "/keys", json={})
    workspace = server.workspace(allow=[f"POST {api.host}/keys"])
    code = f"{KEYS} await tinsmith.confirm('Go?');"
    code += f"await fetch('{api.url}/keys', {{ method: 'POST', body: keys }})"

    for _ in range(2):
        waiting = workspace.execute(code)
        assert waiting["approval"], waiting["error"]
        assert server.decide(waiting["approval"])["status"] == "succeeded"
        assert api.writes[-1].json == json.loads(workspace.read("data/keys.json"))

    first, second = (write.json for write in api.writes)
    assert [ours for ours, theirs in zip(first, second, strict=True) if ours == theirs] == [False]


def test_a_plan_sends_the_keys_that_it_showed(server, api):
    api.route("POST", "/keys", json={})
    code = f"""
        import {{ generateKeyPairSync }} from "node:crypto";
        for (const _ of [1, 2]) {{
          const body = generateKeyPairSync("ed25519").publicKey.export({{ format: "jwk" }}).x;
          await fetch("{api.url}/keys", {{ method: "POST", body: JSON.stringify(body) }});
        }}"""
    approval = server.workspace(allow=[api.host]).execute(code)["approval"]

    assert server.decide(approval, "plan")["status"] == "succeeded"
    assert len({write.json for write in api.writes}) == 2
    assert all(write.json in json.dumps(approval) for write in api.writes)


def test_work_on_other_threads_ends_in_the_order_in_which_it_began(workspace):
    code = """
        import { pbkdf2 } from "node:crypto";
        const order = async (work) => {
          const ended = [];
          const note = (size, at) => work(size).catch(() => {}).then(() => ended.push(at));
          await Promise.all([8e6, 1, 4e6, 2].map(note));
          return ended;
        };
        [
          await order((size) => crypto.subtle.digest(size === 2 ? "none" : "SHA-512", new Uint8Array(size))),
          await order((size) => new Promise((end) => pbkdf2("", "", 1 + (size >> 8), 8, "sha1", end))),
        ]"""

    assert workspace.value(code) == [[0, 1, 2, 3]] * 2


def test_the_ids_that_sqlite_made_before_a_wait_are_those_after_it(server, workspace):
    code = """
        import { DatabaseSync } from "node:sqlite";
        const database = new DatabaseSync(":memory:");
        database.exec("create table ids (id default (hex(randomblob(8))), rank default (random() % 999999))");
        for (const _ of [1, 2]) database.exec("insert into ids default values");
        const rows = database.prepare("select * from ids").all();
        await Deno.writeTextFile("data/ids.json", JSON.stringify(rows));
        await tinsmith.confirm("Go?");
        rows"""

    rows = server.decide(workspace.execute(code)["approval"])["output"]

    assert rows == json.loads(workspace.read("data/ids.json"))
    assert len({value for row in rows for value in row.values()}) == 4


RANDOMISED = """
import node from "node:crypto";
import { DatabaseSync } from "node:sqlite";
const { subtle } = crypto;
const [hex, data] = [(bytes) => new Uint8Array(bytes).toHex(), new Uint8Array([1, 2])];
const rsa = { modulusLength: 1024, publicExponent: new Uint8Array([1, 0, 1]), hash: "SHA-256" };
const [salted, padded] = [{ name: "RSA-PSS", saltLength: 32 }, { name: "RSA-OAEP" }];
const pss = await subtle.generateKey({ ...salted, ...rsa }, false, ["sign", "verify"]);
const oaep = await subtle.generateKey({ ...padded, ...rsa }, false, ["encrypt", "decrypt", "wrapKey"]);
const aes = await subtle.generateKey({ name: "AES-GCM", length: 128 }, true, ["encrypt"]);
const pair = node.generateKeyPairSync("rsa", { modulusLength: 1024 });
const padding = { padding: node.constants.RSA_PKCS1_PSS_PADDING, saltLength: 32 };
const [key, publicKey] = [pair.privateKey, pair.publicKey].map((key) => ({ key, ...padding }));
const database = new DatabaseSync(":memory:");
database.exec("create table t (day, at default current_timestamp); create index i on t (date(day))");
database.exec("insert into t (day) values ('2020-02-28')");
const times = `select at, unixepoch('subsec') a, strftime('%f') b, julianday('now') c,
  date(day, '+2 days') later, typeof(unixepoch(day)) kind, date(null) none from t`;
const made = {
  signed: hex(await subtle.sign(salted, pss.privateKey, data)),
  hidden: hex(await subtle.encrypt(padded, oaep.publicKey, data)),
  wrapped: hex(await subtle.wrapKey("raw", aes, oaep.publicKey, padded)),
  nodeSigned: hex(node.sign("sha256", data, key)),
  inParts: node.createSign("sha256").update(data).sign(key, "hex"),
  nodeHidden: hex(node.publicEncrypt(pair.publicKey, data)),
  prime: String(node.generatePrimeSync(64, { bigint: true })),
  modified: new File([], "a").lastModified,
  ...database.prepare(times).get(),
};
const sound = [
  await subtle.verify(salted, pss.publicKey, Uint8Array.fromHex(made.signed), data),
  hex(await subtle.decrypt(padded, oaep.privateKey, Uint8Array.fromHex(made.hidden))) === "0102",
  ...[made.nodeSigned, made.inParts]
    .map((it) => node.verify("sha256", data, publicKey, Uint8Array.fromHex(it))),
  Math.abs(made.a * 1000 - Date.now()) < 1000,
];
"""


def test_a_write_that_holds_a_salted_signature_or_the_time_can_wait_for_a_person(server, api):
    api.route("POST", "/signed", json={})
    send = f"await fetch('{api.url}/signed', {{ method: 'POST', body: JSON.stringify(made) }}); sound"
    waiting = server.workspace(allow=[api.host]).execute(RANDOMISED + send)
    assert waiting["approval"], waiting["error"]

    run = server.decide(waiting["approval"])

    assert (run["error"], run["output"]) == (None, [True] * 5)
    [sent] = (write.json for write in api.writes)
    assert sent == json.loads(waiting["approval"]["body"])
    assert (sent["later"], sent["kind"], sent["none"]) == ("2020-03-01", "integer", None)
