BEGIN TRANSACTION;
CREATE TABLE audit (
        number INTEGER PRIMARY KEY, time TEXT NOT NULL, event TEXT NOT NULL, details TEXT NOT NULL,
        hash TEXT NOT NULL);
INSERT INTO "audit" VALUES(1,'2027-01-02T12:42:52+00:00','password set','{}','a4273eea2368acff52280fca5036c364cab3ba6445be4d8bc45bc9bb12b2bd57');
INSERT INTO "audit" VALUES(2,'2027-01-02T12:42:55+00:00','usecase added','{"usecase": "toy", "hash": "0c6195102b55176df6b2e680a529d08862517732130f4f7c3735b73a514089ec"}','fb9d40f2a0f161e5679004da415e234da05e52544ac8fa8caf42538c2552c427');
INSERT INTO "audit" VALUES(3,'2027-01-02T12:42:55+00:00','invited','{"plant": "a", "hours": 72.0}','5e4c983771388697252ffe23e4c2c6fb17e36358885bd423bc3621310b0b8e79');
INSERT INTO "audit" VALUES(4,'2027-01-02T12:42:55+00:00','enrolled','{"plant": "a", "fingerprint": "002e:e7c0:1b52:762d:5214"}','11d95608febd9f8ba792f409aca0e3f0235ab825fa36980ec5f4b6539f47b216');
INSERT INTO "audit" VALUES(5,'2027-01-02T12:42:56+00:00','invited','{"plant": "b", "hours": 72.0}','91373b4f84ccaafd8c63729f393f97dc362391d42d559c6619204c733c18b2b9');
INSERT INTO "audit" VALUES(6,'2027-01-02T12:42:56+00:00','enrolled','{"plant": "b", "fingerprint": "c282:3e31:0162:8021:f4d1"}','a62ba0c86cf9a7006b4792ff4150e858207d157b6c98abe44c78aa0da8eca395');
INSERT INTO "audit" VALUES(7,'2027-01-02T12:42:56+00:00','invited','{"plant": "c", "hours": 72.0}','573a5952e05694b02e0f239b1a5b0ab03cfdfd5ae074a637230854117ef0c888');
INSERT INTO "audit" VALUES(8,'2027-01-02T12:42:56+00:00','enrolled','{"plant": "c", "fingerprint": "2715:0b05:5793:857e:699f"}','e1faaf4e6d5578b7312d883a02a490b23111861663b371bcd6251af800ae05ed');
INSERT INTO "audit" VALUES(9,'2027-01-02T12:42:56+00:00','invited','{"plant": "d", "hours": 72.0}','c1e1851cc8b60c0161f075cd548015b60e31eb05f7ae7f8f6c03e23d0f794f6b');
INSERT INTO "audit" VALUES(10,'2027-01-02T12:42:57+00:00','enrolled','{"plant": "d", "fingerprint": "0ca4:329f:a7ab:946f:de35"}','c8296be3b93a9d587e16ca9106cabd5b4bb9ffe1eeda751a68d197b752b1eaaf');
INSERT INTO "audit" VALUES(11,'2027-01-02T12:43:09+00:00','run started','{"run": 1, "usecase": "toy", "seed": 0, "quorum": 4, "parent": null, "without": []}','fbf09607423b6f618c35e5b6dbbd1ce416902d68649513bfd8876e6488825bc1');
INSERT INTO "audit" VALUES(12,'2027-01-02T12:43:15+00:00','round','{"run": 1, "phase": "train", "round": 1, "plants": ["a", "b", "c", "d"], "left_out": {}}','d68c6f0a222f5abe5f96b6bca0e7e3f5dd64c2239c03ea0160116ff0470adc2b');
INSERT INTO "audit" VALUES(13,'2027-01-02T12:43:18+00:00','round','{"run": 1, "phase": "train", "round": 2, "plants": ["a", "b", "c", "d"], "left_out": {}}','a03d1d8114073ba4d1ddb5dd62803e2d47accf977310f58cf466b499f6eb9d1e');
INSERT INTO "audit" VALUES(14,'2027-01-02T12:43:21+00:00','round','{"run": 1, "phase": "train", "round": 3, "plants": ["a", "b", "c", "d"], "left_out": {}}','ade2801f453e4cb46522a66558e8df98d4f188a67242e170d542ef8c9e42f158');
INSERT INTO "audit" VALUES(15,'2027-01-02T12:43:23+00:00','round','{"run": 1, "phase": "train", "round": 4, "plants": ["a", "b", "c", "d"], "left_out": {}}','8cd5b3883fd334871ad6440d3c0b15c9f665e7ec1fa1f20c1e0b39c6ab68fb34');
INSERT INTO "audit" VALUES(16,'2027-01-02T12:43:25+00:00','round','{"run": 1, "phase": "score", "round": 4, "plants": ["a", "b", "c", "d"], "left_out": {}}','7312c8295952160a65e2571a3572bd56c86b36baea04bb1bf5526bca4ce07de8');
INSERT INTO "audit" VALUES(17,'2027-01-02T12:43:25+00:00','run ended','{"run": 1, "state": "released", "note": "Released toy-v1-a0b15abb."}','813f67dcc69e61d668f6a508baaaaaf32eeada10ccf03da8811dc59835a3e0fe');
INSERT INTO "audit" VALUES(18,'2027-01-02T12:43:25+00:00','released','{"release": "toy-v1-a0b15abb", "sequence": 1, "manifest": "508e20cef80aaa9be7dae9357200b6b0c21b08e6ae743c70cbc14c846808f5e2"}','73128f800e30fa3cb4f826f548197a5115fefd1420ed6f4fe1a056daf8315063');
INSERT INTO "audit" VALUES(19,'2027-01-02T12:43:25+00:00','run started','{"run": 2, "usecase": "toy", "seed": 1, "quorum": 3, "parent": "toy-v1-a0b15abb", "without": []}','7faccf74f1d8574ac931529d7657d317761b8dcc2585e1b064ce4d7deddb3f9f');
INSERT INTO "audit" VALUES(20,'2027-01-02T12:43:31+00:00','round','{"run": 2, "phase": "train", "round": 1, "plants": ["a", "b", "c", "d"], "left_out": {}}','c5e61a815ce20879f7332dcef00b32f1b12cd08c46c64154cef7af7d0635684f');
INSERT INTO "audit" VALUES(21,'2027-01-02T12:43:34+00:00','round','{"run": 2, "phase": "train", "round": 2, "plants": ["a", "b", "c", "d"], "left_out": {}}','aa3dc94c233c2bab7b4e815c84a309f536a848aebb014b02a4e921306e88ae76');
INSERT INTO "audit" VALUES(22,'2027-01-02T12:43:36+00:00','round','{"run": 2, "phase": "train", "round": 3, "plants": ["a", "b", "c", "d"], "left_out": {}}','92a137ed4dc9bc7d7a6d37f3276ce7f114797c79219546d2a04c599c08f8eb88');
INSERT INTO "audit" VALUES(23,'2027-01-02T12:43:38+00:00','round','{"run": 2, "phase": "train", "round": 4, "plants": ["a", "b", "c", "d"], "left_out": {}}','dc3404acbe5275c6ae8b1e091bf9346f4f8092bc160523243a21a9ff2960fb78');
INSERT INTO "audit" VALUES(24,'2027-01-02T12:43:41+00:00','round','{"run": 2, "phase": "score", "round": 4, "plants": ["a", "b", "c", "d"], "left_out": {}}','b02f32ec15eae65da81d7d79d86bb1595372bde55f7986c9fbccddd38a854bdf');
INSERT INTO "audit" VALUES(25,'2027-01-02T12:43:44+00:00','gate','{"run": 2, "votes": {"a": "against", "b": "against", "c": "against", "d": "misfit"}, "left_out": {}}','550be9585672f0a0aa09162b76134842e3be80d4bfcd16e4f37880a87b9003b9');
INSERT INTO "audit" VALUES(26,'2027-01-02T12:43:44+00:00','run ended','{"run": 2, "state": "held", "note": "toy-v2-73d32b94 is held: it is clearly worse than the current release at a, b, c; the current release does not fit the data of d."}','3fb4ac6f19acd0e7eef57245f3cfe4901221b1afbb444c918cd196ed531ae892');
INSERT INTO "audit" VALUES(27,'2027-01-02T12:43:44+00:00','held','{"release": "toy-v2-73d32b94", "run": 2, "reason": "it is clearly worse than the current release at a, b, c; the current release does not fit the data of d"}','aac90d6103d5ba67aa414f24f32b81f600767f2d3e9ee2e295f56e8252dc783a');
INSERT INTO "audit" VALUES(28,'2027-01-02T12:43:44+00:00','run started','{"run": 3, "usecase": "toy", "seed": 2, "quorum": 3, "parent": "toy-v1-a0b15abb", "without": ["d"]}','bfa90f5c06eb8a438a427949afa6ae284ba5b964320a20e7707addc251edca85');
INSERT INTO "audit" VALUES(29,'2027-01-02T12:43:48+00:00','round','{"run": 3, "phase": "train", "round": 1, "plants": ["a", "b", "c"], "left_out": {}}','ac1be887e0e00085882907954474ea2b65979d67a7a234740465a43bc91a82c3');
INSERT INTO "audit" VALUES(30,'2027-01-02T12:43:50+00:00','round','{"run": 3, "phase": "train", "round": 2, "plants": ["a", "b", "c"], "left_out": {}}','05596e8749505329a12495d06989d9c987213c3ac4d7c1e9aa4ad3622e1aaa62');
INSERT INTO "audit" VALUES(31,'2027-01-02T12:43:52+00:00','round','{"run": 3, "phase": "train", "round": 3, "plants": ["a", "b", "c"], "left_out": {}}','bf578edf9160c4ccc6826846ee1276d8700deabd67ca6af60bca4bd07930cb85');
INSERT INTO "audit" VALUES(32,'2027-01-02T12:43:54+00:00','round','{"run": 3, "phase": "train", "round": 4, "plants": ["a", "b", "c"], "left_out": {}}','9eace014100bb84cb09a31002086cbf1d1b6c9f6879d077191ff20a555f26b61');
INSERT INTO "audit" VALUES(33,'2027-01-02T12:43:56+00:00','round','{"run": 3, "phase": "score", "round": 4, "plants": ["a", "b", "c"], "left_out": {}}','f68fd6421aa6bf5b702665f90fccedb7018cfbd9de0f51e99797ad484c33ab2b');
INSERT INTO "audit" VALUES(34,'2027-01-02T12:43:57+00:00','gate','{"run": 3, "votes": {"a": "for", "b": "for", "c": "for"}, "left_out": {}}','7d4595999ad6d0f9c9e47df5a5e8d3305080e97beb302572695ee81bfa961320');
INSERT INTO "audit" VALUES(35,'2027-01-02T12:43:57+00:00','run ended','{"run": 3, "state": "released", "note": "Released toy-v3-a0b15abb."}','b346c8378ba8bf791ee962f0b1b3644a71b8a6a6ba17e80cb2f1dc6ac542bcf5');
INSERT INTO "audit" VALUES(36,'2027-01-02T12:43:57+00:00','released','{"release": "toy-v3-a0b15abb", "sequence": 2, "manifest": "687e5e09e644c10ca0d2d439cebe9aa1eb95d0983b3cb49e9f16b77298f92a23"}','0ad28c7f21c13cbf46a71972a05831e06ca6a7ee38635d0f1e87b8d64429bf50');
CREATE TABLE catalog (
        number INTEGER PRIMARY KEY AUTOINCREMENT, release TEXT NOT NULL, kind TEXT NOT NULL,
        id TEXT NOT NULL UNIQUE, id_short TEXT NOT NULL, semantic_id TEXT, text TEXT NOT NULL);
CREATE TABLE customers (name TEXT PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE, usecases TEXT NOT NULL);
CREATE TABLE invites (token_hash TEXT PRIMARY KEY, plant TEXT NOT NULL, expires REAL NOT NULL, used_by TEXT);
INSERT INTO "invites" VALUES('84334655282e8e536194a52dc234d215822253293e03318e6b4d31a0a2ca40c7','a',1.79915297548888802525e+09,'A1nI0dV5Q_zr2BizTAEP2sZeLX3d1c8DwfeJjV8ius2R');
INSERT INTO "invites" VALUES('6a9181bf2053330fa7d5c254d312d012ca901617dd766c12971d10d56fc44108','b',1.7991529761005830765e+09,'Ap8E54fEO6mLIraSVqez6He_NtdjJpd6-wUhzbASIU5U');
INSERT INTO "invites" VALUES('095d5feb280414e97a1d8f4a5b1b1a6b91595ce0e317b2bbe34bae5e073346de','c',1.79915297646163177495e+09,'Awh3wDZjmqPxc6EY3p-nRXq1AKE3qQyAvkUMikjHsNt1');
INSERT INTO "invites" VALUES('1e8bb8ee57b57c45ae783b413de3421dac16e2435ca328d99b4f51fff4dcc3b8','d',1.79915297692075943939e+09,'Ak1ioDhdENw2rhK4aZWCwuoeIGuabATchzh2DiiiU6o4');
CREATE TABLE plants (
        key TEXT PRIMARY KEY, name TEXT NOT NULL, enrolled REAL NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('enrolled', 'unconfirmed', 'revoked')),
        last_seen REAL, check_in TEXT);
INSERT INTO "plants" VALUES('A1nI0dV5Q_zr2BizTAEP2sZeLX3d1c8DwfeJjV8ius2R','a',1.79889377584289336209e+09,'enrolled',1.79889385429973506927e+09,'{"software":"0.1.0","running":true,"contributions":{"toy":"0c6195102b55176df6b2e680a529d08862517732130f4f7c3735b73a514089ec"},"minimums":{},"hours":"ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"}');
INSERT INTO "plants" VALUES('Ap8E54fEO6mLIraSVqez6He_NtdjJpd6-wUhzbASIU5U','b',1.7988937761688239574e+09,'enrolled',1.7988938543724086285e+09,'{"software":"0.1.0","running":true,"contributions":{"toy":"0c6195102b55176df6b2e680a529d08862517732130f4f7c3735b73a514089ec"},"minimums":{},"hours":"ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"}');
INSERT INTO "plants" VALUES('Awh3wDZjmqPxc6EY3p-nRXq1AKE3qQyAvkUMikjHsNt1','c',1.79889377657874369618e+09,'enrolled',1.79889385409299063685e+09,'{"software":"0.1.0","running":true,"contributions":{"toy":"0c6195102b55176df6b2e680a529d08862517732130f4f7c3735b73a514089ec"},"minimums":{},"hours":"ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"}');
INSERT INTO "plants" VALUES('Ak1ioDhdENw2rhK4aZWCwuoeIGuabATchzh2DiiiU6o4','d',1.79889377705097293857e+09,'enrolled',1.79889385493643426893e+09,'{"software":"0.1.0","running":true,"contributions":{"toy":"0c6195102b55176df6b2e680a529d08862517732130f4f7c3735b73a514089ec"},"minimums":{},"hours":"ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"}');
CREATE TABLE pointers (
        usecase TEXT PRIMARY KEY, sequence INTEGER NOT NULL, version INTEGER NOT NULL,
        text TEXT NOT NULL, signature TEXT NOT NULL);
INSERT INTO "pointers" VALUES('toy',2,3,'{"format":1,"usecase":"toy","sequence":2,"version":3,"manifest":"687e5e09e644c10ca0d2d439cebe9aa1eb95d0983b3cb49e9f16b77298f92a23"}','dj7hY_W1o6XiDNFSRZodul7atCeJV6W2h5IlVVdPJfMIfZT4azGxs56HdUuqYgm_dQ744QEmKvEqYTD2tWL3BQ');
CREATE TABLE published (name TEXT PRIMARY KEY, usecase TEXT NOT NULL, open INTEGER NOT NULL, offer TEXT NOT NULL);
CREATE TABLE releases (
        usecase TEXT NOT NULL, version INTEGER NOT NULL, name TEXT NOT NULL, run INTEGER NOT NULL,
        created REAL NOT NULL, score REAL, held_because TEXT, PRIMARY KEY (usecase, version));
INSERT INTO "releases" VALUES('toy',1,'toy-v1-a0b15abb',1,1.79889380530108594895e+09,9.07604832093644842139e-01,NULL);
INSERT INTO "releases" VALUES('toy',2,'toy-v2-73d32b94',2,1.79889382426682925227e+09,2.78778151051604416998e-01,'it is clearly worse than the current release at a, b, c; the current release does not fit the data of d');
INSERT INTO "releases" VALUES('toy',3,'toy-v3-a0b15abb',3,1.79889383773372268674e+09,9.07604832093644842139e-01,NULL);
CREATE TABLE runs (
        id INTEGER PRIMARY KEY, usecase TEXT NOT NULL, started REAL NOT NULL, ended REAL,
        state TEXT NOT NULL CHECK (state IN ('running', 'released', 'held', 'failed', 'cancelled')),
        rounds INTEGER NOT NULL, quorum INTEGER NOT NULL, deadline REAL NOT NULL, parent TEXT,
        progress TEXT NOT NULL, note TEXT NOT NULL DEFAULT '', waiting_for TEXT NOT NULL DEFAULT '[]', excluded TEXT NOT NULL DEFAULT '[]', votes TEXT NOT NULL DEFAULT '{}');
INSERT INTO "runs" VALUES(1,'toy',1.79889378943101739885e+09,1.79889380530066657066e+09,'released',4,4,3600.0,NULL,'{"format":1,"seed":0,"token":"c8741beaeadc9c2e","origin":{"weights":"random weights","licence":"none"},"position":5,"finished":true,"rounds":4,"counted":{"d":"79695b0470658d70","a":"37f1194f73f21db8","b":"b46fb95f80929603","c":"6a4593858eb89243"},"losses":[[1,1.0],[2,0.5],[3,0.3333333333333333],[4,0.25]],"scores":[[4,15.303410558000905,0.9076048320936448]],"metrics":{"score":0.9076048320936448,"by_class":{},"unscored":[]},"seconds":15.303410558000905,"upload_bytes":42553,"download_bytes":85768}','Released toy-v1-a0b15abb.','[]','[]','{}');
INSERT INTO "runs" VALUES(2,'toy',1.79889380532626581192e+09,1.79889382426643466947e+09,'held',4,3,3600.0,'toy-v1-a0b15abb','{"format":1,"seed":1,"token":"f87183a2e9e0279f","origin":{"weights":"random weights","licence":"none"},"position":5,"finished":true,"rounds":4,"counted":{"a":"f1d29f98f12fa6d5","b":"731f33b49323187c","c":"1fe5836647d9a0cc","d":"09cc24a90bfc43b6"},"losses":[[1,1.0],[2,0.5],[3,0.3333333333333333],[4,0.25]],"scores":[[4,15.691927505000422,0.2787781510516044]],"metrics":{"score":0.2787781510516044,"by_class":{},"unscored":[]},"seconds":15.691927505000422,"upload_bytes":42548,"download_bytes":85748}','toy-v2-73d32b94 is held: it is clearly worse than the current release at a, b, c; the current release does not fit the data of d.','[]','[]','{"a": "against", "b": "against", "c": "against", "d": "misfit"}');
INSERT INTO "runs" VALUES(3,'toy',1.79889382432559752464e+09,1.79889383773329877857e+09,'released',4,3,3600.0,'toy-v1-a0b15abb','{"format":1,"seed":2,"token":"afe442a60bb33ec0","origin":{"weights":"random weights","licence":"none"},"position":5,"finished":true,"rounds":4,"counted":{"c":"f09a269f52abb5be","a":"b579fbe2a8deda01","b":"b3fabd4ee3536394"},"losses":[[1,1.0],[2,0.5],[3,0.3333333333333333],[4,0.25]],"scores":[[4,11.418856127998879,0.9076048320936448]],"metrics":{"score":0.9076048320936448,"by_class":{},"unscored":[]},"seconds":11.418856127998879,"upload_bytes":24805,"download_bytes":56406}','Released toy-v3-a0b15abb.','[]','["d"]','{"a": "for", "b": "for", "c": "for"}');
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
INSERT INTO "settings" VALUES('host','localhost');
INSERT INTO "settings" VALUES('hosts','localhost');
INSERT INTO "settings" VALUES('port',40869);
INSERT INTO "settings" VALUES('url','https://localhost:40869');
INSERT INTO "settings" VALUES('authority','MIIBeDCCAR-gAwIBAgIUW1eRse4xHrT1A9p96PonGcOpJiQwCgYIKoZIzj0EAwIwGDEWMBQGA1UEAwwNZmVkaW5zcGVjdCBDQTAgFw0yNjEyMzExMjQyNTJaGA8yMDU2MTIyNTEyNDI1MlowGDEWMBQGA1UEAwwNZmVkaW5zcGVjdCBDQTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABLDZbJg2DgI_XSjTrs8-UfbGUEr27I4ahGqnbLNmaPNZW43vZ7iiBFCOqPiZ63t8woC6wZrvWzoTo6jhMNN64lWjRTBDMBIGA1UdEwEB_wQIMAYBAf8CAQAwDgYDVR0PAQH_BAQDAgGGMB0GA1UdDgQWBBQyuKq6kPM3rnMFkmt0K4hnh5BUuDAKBggqhkjOPQQDAgNHADBEAiA3V2UjLOXs-8R93cYSUUljACKueJTkBWwKQJQ0qU9oPgIgUkeDSy3wthjz3NmYN_DDljY2bqZ5M05J9kY09sl8tUE');
INSERT INTO "settings" VALUES('pages_url','http://127.0.0.1:38191');
INSERT INTO "settings" VALUES('patience',6.0);
INSERT INTO "settings" VALUES('certificate',NULL);
INSERT INTO "settings" VALUES('signer','fzJeiY93aft8j7kiIS4d2Jvm2ppzAhBIy0croBkt668');
INSERT INTO "settings" VALUES('audit_signature','-I2CK66-HOhIdsYRwb5q3UkKQKrGTWnKArMA3YX024Yz4i8xMtjyP3wF6PreuVhpDWPmbjwexRyFCRH34iWZAg');
CREATE TABLE usecases (id TEXT PRIMARY KEY, text TEXT NOT NULL, signature TEXT NOT NULL);
INSERT INTO "usecases" VALUES('toy','{"format": 1, "id": "toy", "task": "stand-in", "description": "", "masking": true, "training": {"rounds": 4, "passes": null, "batch_size": null, "learning_rate": 0.002, "target": null, "quantise": true, "validation_share": 0.15}, "size": 1000}','Yew2pimTowdSKK3PSB_9x6ovjrymqETkpO9YKnrnbxKWNVeTIOlZiUajtYjr6PdW0xKQdhAkAWimslXpv0ECCg');
CREATE UNIQUE INDEX one_key_a_plant ON plants (name) WHERE state != 'revoked';
CREATE UNIQUE INDEX one_run_a_usecase ON runs (usecase) WHERE state = 'running';
CREATE INDEX catalog_by_kind ON catalog (kind);
CREATE INDEX catalog_by_meaning ON catalog (semantic_id);
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 2;
