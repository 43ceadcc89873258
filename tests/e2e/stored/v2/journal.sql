PRAGMA application_id = 1414223698;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE journal (
  number INTEGER PRIMARY KEY,
  time_us INTEGER NOT NULL,
  actor TEXT NOT NULL, action TEXT NOT NULL, tenant TEXT NOT NULL,
  details TEXT NOT NULL  -- A JSON object.
) STRICT;
INSERT INTO "journal" VALUES(1,1798198210578344,'admin','tenant.set','made','{"over_file":false,"settings":{"limits":{"spend": "$2/total"}},"version":1}');
INSERT INTO "journal" VALUES(2,1798198210586936,'admin','key.create','made','{"hint":"4b21","id":"key_7ec13efe250f323ac6edb69f","name":"a","settings":{},"sha256":"21ed8e9f0d49f7937dca3b47c5036b150d9cac8f2a43041e7f77f50daa72d434","version":1}');
INSERT INTO "journal" VALUES(3,1798198210592524,'admin','key.create','made','{"hint":"9076","id":"key_80040ede3244916355715e36","name":"b","settings":{},"sha256":"31a8bf9d77d4c35657b6f7479bb4e6936429c34d78239a129312ebe7348ff298","version":1}');
INSERT INTO "journal" VALUES(4,1798198210603132,'admin','key.revoke','made','{"id":"key_80040ede3244916355715e36","name":"b","retires":[],"source":"api","version":1}');
INSERT INTO "journal" VALUES(5,1798198210610434,'admin','block.create','barred','{"expires":null,"id":"blk_c1f7aa748c00aa2a95fe1843","key":null,"reason":"unpaid","user":null,"version":1}');
INSERT INTO "journal" VALUES(6,1798198210618594,'admin','risk.override','risky','{"response":"block","reason":"a stolen key"}');
INSERT INTO "journal" VALUES(7,1798198210626618,'admin','adjustment.create','acme','{"amount_usd":"0.250000000","id":"brought","key":null,"kind":"charge","model":null,"project":null,"reason":"moved","request_id":null,"time":"1999-02-03T04:05:06Z","user":null,"version":1}');
INSERT INTO "journal" VALUES(8,1798198210639634,'admin','adjustment.create','acme','{"add":{"spend":"0.250000000/total"},"amount_usd":"0.250000000","id":"prepaid","key":null,"kind":"top_up","model":null,"project":null,"reason":"moved","request_id":null,"time":null,"user":null,"version":1}');
COMMIT;
