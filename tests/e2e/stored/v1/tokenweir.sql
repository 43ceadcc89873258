PRAGMA application_id = 1414223698;
PRAGMA user_version = 1;
CREATE TABLE ledger (
  time_us INTEGER NOT NULL,
  last_usage_id INTEGER NOT NULL
) STRICT;
INSERT INTO ledger VALUES (0, 0);
CREATE TABLE counters (
  tenant TEXT, scope TEXT, name TEXT, model TEXT, meter TEXT, shape TEXT, period TEXT,
  window_end_us INTEGER,
  window_start_us INTEGER NOT NULL,
  amount INTEGER NOT NULL,
  capacity INTEGER NOT NULL,
  shadow INTEGER NOT NULL,
  used INTEGER NOT NULL,
  mark INTEGER NOT NULL,
  updated_us INTEGER NOT NULL,
  expires_us INTEGER NOT NULL,
  PRIMARY KEY (tenant, scope, name, model, meter, shape, period, window_end_us)
) STRICT, WITHOUT ROWID;
CREATE TABLE adjustments (
  id INTEGER PRIMARY KEY,
  time_us INTEGER NOT NULL,
  reason TEXT NOT NULL,
  tenant TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL, model TEXT NOT NULL,
  meter TEXT NOT NULL, shape TEXT NOT NULL, period TEXT NOT NULL,
  window_end_us INTEGER NOT NULL,
  amount INTEGER NOT NULL
) STRICT;
CREATE TABLE usage (
  id INTEGER PRIMARY KEY,
  time_us INTEGER, request_id TEXT, attempt INTEGER, count INTEGER,
  tenant TEXT, project TEXT, key TEXT, user TEXT, route TEXT, model TEXT, upstream TEXT,
  status INTEGER, outcome TEXT, error_code TEXT, limit_name TEXT, shadow_limit_name TEXT,
  stream INTEGER, choices INTEGER,
  counted_input_tokens INTEGER, requested_output_tokens INTEGER, output_cap INTEGER,
  basis TEXT,
  input_tokens INTEGER, output_tokens INTEGER, cached_input_tokens INTEGER, cache_write_tokens INTEGER,
  cache_write_1h_tokens INTEGER, reasoning_tokens INTEGER, audio_input_tokens INTEGER,
  audio_output_tokens INTEGER, service_tier TEXT, hosted_tool_calls INTEGER, weighted_tokens INTEGER,
  held_nano_usd INTEGER, cost_nano_usd INTEGER,
  queue_us INTEGER, first_token_us INTEGER, duration_us INTEGER
);
CREATE TABLE usage_hours (
  users TEXT, tenant TEXT, hour_us INTEGER, project TEXT, key TEXT, user TEXT, model TEXT,
  first_id INTEGER NOT NULL, last_id INTEGER NOT NULL,
  requests INTEGER NOT NULL, refused INTEGER NOT NULL, estimated INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cached_input_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL, cache_write_1h_tokens INTEGER NOT NULL,
  reasoning_tokens INTEGER NOT NULL,
  audio_input_tokens INTEGER NOT NULL, audio_output_tokens INTEGER NOT NULL,
  cost_nano_usd INTEGER NOT NULL, recovered_nano_usd INTEGER NOT NULL,
  PRIMARY KEY (users, tenant, hour_us, project, key, user, model)
) STRICT, WITHOUT ROWID;
CREATE TABLE responses (
  tenant TEXT, id TEXT,
  model TEXT NOT NULL, upstream TEXT NOT NULL, replica TEXT NOT NULL,
  size_tokens INTEGER NOT NULL,
  time_us INTEGER NOT NULL,
  PRIMARY KEY (tenant, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX responses_by_time ON responses (time_us);
UPDATE ledger SET time_us = 1798196400000000, last_usage_id = 5;
INSERT INTO usage VALUES (1, 1798189201000000, 'req_000000000000000000000001', 1, 1, 'acme', '', 'acme', 'ann', '/v1/chat/completions', 'm',
  'up', 200, 'completed', '', '', '', 0, 1, 8, NULL, 100, 'reported',
  8, 20, 0, 0, 0, 0, 0, 0, '', 0, 88, 900000, 176000, 0, NULL, 5000);
INSERT INTO usage VALUES (2, 1798189202000000, 'req_000000000000000000000002', 1, 1, 'acme', '', 'acme', 'bob', '/v1/chat/completions', 'm',
  'up', 200, 'completed', '', '', '', 0, 1, 8, NULL, 100, 'reported',
  8, 20, 0, 0, 0, 0, 0, 0, '', 0, 88, 900000, 176000, 0, NULL, 5000);
INSERT INTO usage VALUES (3, 1798192801000000, 'req_000000000000000000000003', 1, 1, 'acme', '', 'acme', '', '/v1/chat/completions', 'm',
  'up', 200, 'completed', '', '', '', 0, 1, 8, NULL, 100, 'reported',
  8, 20, 0, 0, 0, 0, 0, 0, '', 0, 88, 900000, 176000, 0, NULL, 5000);
INSERT INTO usage VALUES (4, 1798192802000000, 'req_000000000000000000000004', 1, 1, 'once', '', 'once', '', '/v1/chat/completions', 'm',
  'up', 200, 'completed', '', '', '', 0, 1, 8, NULL, 100, 'reported',
  8, 20, 0, 0, 0, 0, 0, 0, '', 0, 88, 900000, 176000, 0, NULL, 5000);
INSERT INTO usage VALUES (5, 1798192803000000, 'req_000000000000000000000005', 0, 1, 'once', '', 'once', '', '/v1/chat/completions', 'm',
  '', 429, 'refused', 'insufficient_quota', 'tenant:once:requests/total', '', 0, 1, 8, NULL, 100, 'none',
  0, 0, 0, 0, 0, 0, 0, 0, '', 0, 0, 0, 0, 0, NULL, 5000);
INSERT INTO usage_hours VALUES ('all', 'acme', 1798189200000000, '', 'acme', '', 'm', 1, 2,
  2, 0, 0, 16, 40, 0, 0, 0, 0, 0, 0, 352000, 0);
INSERT INTO usage_hours VALUES ('each', 'acme', 1798189200000000, '', 'acme', 'ann', 'm', 1, 1,
  1, 0, 0, 8, 20, 0, 0, 0, 0, 0, 0, 176000, 0);
INSERT INTO usage_hours VALUES ('each', 'acme', 1798189200000000, '', 'acme', 'bob', 'm', 2, 2,
  1, 0, 0, 8, 20, 0, 0, 0, 0, 0, 0, 176000, 0);
INSERT INTO usage_hours VALUES ('none', 'acme', 1798192800000000, '', 'acme', '', 'm', 3, 3,
  1, 0, 0, 8, 20, 0, 0, 0, 0, 0, 0, 176000, 0);
INSERT INTO usage_hours VALUES ('none', 'once', 1798192800000000, '', 'once', '', 'm', 4, 5,
  1, 1, 0, 8, 20, 0, 0, 0, 0, 0, 0, 176000, 0);
INSERT INTO counters VALUES ('acme', 'tenant', 'acme', '', 'spend', 'window', 'total', 9223372036854775807, 0,
  1000000000, 1000000000, 0, 528000, 0, 1798196400000000, 9223372036854775807);
INSERT INTO counters VALUES ('once', 'tenant', 'once', '', 'requests', 'window', 'total', 9223372036854775807, 0,
  1, 1, 0, 1, 0, 1798196400000000, 9223372036854775807);
INSERT INTO responses VALUES ('acme', 'resp_1', 'm', 'up', 'UPSTREAM-ADDRESS', 28, 1798192800000000);
