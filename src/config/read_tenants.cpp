// Tiers, and tenants with their projects, users and keys.
#include <algorithm>
#include <charconv>
#include <map>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "config/inheritance.hpp"
#include "config/settings/jwt.hpp"
#include "config/settings/tasks.hpp"
#include "core/text.hpp"

namespace tokenweir::config {
namespace {

struct Tier {
  Field field;
  TenantTerms terms;
  const LimitSet* pool = nullptr;
  bool used = false;
};

struct Project {
  Field field;
  KeyTerms terms;
  const LimitSet* limits = nullptr;
  bool has_limits = false;  // Itself, or on any of its keys.
};

template <class Value>
using ByName = std::map<std::string, Value, std::less<>>;

// The one that `field` names; null, with an error, if there is no such thing.
template <class Value>
typename ByName<Value>::value_type* find_named(const Field& field, ByName<Value>& values,
                                               std::string_view what) {
  constexpr std::size_t most_compared = 200;
  const auto name = field.name();
  if (!name) return nullptr;
  if (const auto found = values.find(*name); found != values.end()) return &*found;
  std::vector<std::string_view> names;
  for (auto other = values.begin(); other != values.end() && names.size() < most_compared; ++other) {
    names.emplace_back(other->first);
  }
  field.reject(fmt::format("is not {}; {}", what, suggestion(*name, names)));
  return nullptr;
}

Parsed<absl::TimeZone> parse_zone(std::string_view text) {
  absl::TimeZone zone;
  // The library would also open a path, or take this machine's own zone.
  const bool is_a_name = made_of(text, "/_+-") && !text.starts_with('/') && text != "localtime";
  if (folded(text) == "utc" || (is_a_name && absl::LoadTimeZone(std::string{text}, &zone))) return zone;
  return Fault{"is not a time zone; give its IANA name, such as America/New_York or UTC"};
}

Parsed<std::string> parse_user_header(std::string_view text) {
  constexpr std::size_t max_bytes = 100;
  if (!made_of(text, "-_.") || text.size() > max_bytes)
    return Fault{"is not a header's name, such as X-User-Id"};
  for (const char* secret : {"authorization", "proxy-authorization", "api-key", "x-api-key", "cookie"}) {
    if (folded(text) == secret) return Fault{"carries secrets, and users' names are written to logs"};
  }
  return std::string{text};
}

Parsed<Time> parse_expiry(std::string_view text) {
  if (const auto time = parse_time(text)) return *time;
  return Fault{"must be a date such as 2027-06-30, or a time with its zone such as 2027-06-30T18:00:00Z"};
}

std::optional<Digest> read_digest(const Field& field) {
  const auto text = field.text();
  if (!text) return std::nullopt;
  Digest digest{};
  if (text->size() != 2 * digest.size() || !std::ranges::all_of(*text, absl::ascii_isxdigit)) {
    field.error("must be the 64 hexadecimal digits of the secret's SHA-256");
    return std::nullopt;
  }
  for (std::size_t i = 0; i < digest.size(); ++i)
    std::from_chars(&(*text)[2 * i], &(*text)[2 * i + 2], digest[i], 16);
  if (digest == sha256("")) field.error("is the SHA-256 of an empty secret");
  return digest;
}

const LimitSet* keep(Draft& draft, LimitSet set, const LimitRules& rules, Mode mode) {
  if (rules.empty()) return nullptr;
  LimitSet& kept = draft.policy.limit_sets.emplace_back(std::move(set));
  draft.fill(kept, rules, mode);
  return &kept;
}

// Somebody who writes this hopes to lift the tenant's limits, which it does not do.
void refuse_idle_mode(const Field& map) {
  map["mode"].error("has no effect: it applies only to limits of this level, and there are none");
}

// Whether callers can come from elsewhere than the file.
bool can_grow(const Policy& policy) { return policy.jwt != nullptr || policy.server.admin_token; }

// Reads tenants one after another. Its warnings are given once for the whole file.
class TenantReader {
 public:
  TenantReader(Draft& draft, ByName<Tier>& tiers)
      : draft_{draft},
        policy_{draft.policy},
        tiers_{tiers},
        watch_for_short_secrets_{!is_loopback(policy_.server.listen.address)},
        watch_for_keyless_{!can_grow(policy_)} {}

  void read(const Field& entry) {
    const Field map = entry.as(Section::tenant);
    tenant_ = &policy_.tenants.emplace_back();
    tenant_->name = entry.key();
    policy_.tenants_by_name[tenant_->name] = tenant_;
    assign(tenant_->calendar.zone, map["timezone"].parse(parse_zone));
    tenant_->calendar.billing_day = static_cast<int>(map["billing_day"].count(1, 31).value_or(1));
    assign(tenant_->user_header, map["user_header"].parse(parse_user_header));

    TenantTerms terms;
    if (auto* tier = find_named(map["tier"], tiers_, "a tier")) {
      tenant_->tier = tier->first;
      tenant_->pool = tier->second.pool;
      terms = tier->second.terms;
      tier->second.used = true;
    }
    terms.read(map, policy_);
    tenant_->weight = terms.weight;
    keep_limits(terms);
    for (const Field& user : map["users"].entries()) read_user(user, terms);
    read_keys(map, terms.keys);
  }

 private:
  const LimitSet* keep_own(Scope scope, std::string_view name, const LimitRules& rules, Mode mode,
                           std::string_view model = {}) {
    return keep(draft_, {scope, tenant_->name, std::string{name}, std::string{model}, {}, tenant_->calendar},
                rules, mode);
  }

  void keep_limits(const TenantTerms& terms) {
    const Mode mode = terms.keys.mode;
    tenant_->limits = keep_own(Scope::tenant, tenant_->name, terms.limits, mode);
    tenant_->per_user = keep_own(Scope::user, "", terms.per_user, mode);
    tenant_->per_ip = keep_own(Scope::ip, "", terms.per_ip, mode);
    for (const auto& [model, rules] : terms.by_model) {
      if (const LimitSet* set = keep_own(Scope::tenant, tenant_->name, rules, mode, model))
        tenant_->by_model.push_back(set);
    }
  }

  void read_user(const Field& entry, const TenantTerms& terms) {
    const Field map = entry.as(Section::user);
    const LimitRules rules = read_limits(map["limits"], terms.per_user);
    const Mode mode = read_mode(map["mode"]).value_or(terms.keys.mode);
    const LimitSet* limits = keep_own(Scope::user, entry.key(), rules, mode);
    tenant_->users[std::string{entry.key()}] = limits;
    tenant_->caps_a_named_users_spend |= caps_spend(limits);
    if (rules.empty() && !map["limits"]) refuse_idle_mode(map);
  }

  Project read_project(const Field& entry, const KeyTerms& above) {
    Project project{.field = entry.as(Section::project), .terms = above};
    project.terms.read(project.field, policy_);
    project.limits =
        keep_own(Scope::project, entry.key(), read_limits(project.field["limits"]), project.terms.mode);
    project.has_limits =
        project.field["limits"] || !project.terms.per_key.empty() || project.terms.key.per_task;
    return project;
  }

  void read_keys(const Field& map, const KeyTerms& terms) {
    ByName<Project> projects;
    for (const Field& entry : map["projects"].entries())
      projects.emplace(entry.key(), read_project(entry, terms));

    ByName<int> key_lines;
    if (const Field keys = map["keys"]; keys.is(Node::Kind::list)) {
      for (const Field& item : keys.items()) read_key(item.as(Section::key), terms, projects, key_lines);
    } else if (!keys.is(Node::Kind::null)) {
      keys.error("must be a list, such as [{name: app, secret: ...}]");
    }
    for (const auto& [name, project] : projects) {
      if (!project.has_limits) refuse_idle_mode(project.field);
    }
    if (map && tenant_->keys.empty() && std::exchange(watch_for_keyless_, false)) {
      map.warn("has no keys, so no request can be made in its name");
    }
  }

  void read_key(const Field& map, const KeyTerms& above, ByName<Project>& projects, ByName<int>& key_lines) {
    auto* project = find_named(map["project"], projects, "one of this tenant's projects");
    KeyTerms terms = project != nullptr ? project->second.terms : above;
    terms.read(map, policy_);
    Key& key = policy_.keys.emplace_back(terms.key);
    key.tenant = tenant_;
    tenant_->keys.push_back(&key);

    assign(key.name, map.required("name").name());
    if (const auto [first, is_new] = key_lines.emplace(key.name, map.place().line);
        !is_new && !key.name.empty()) {
      map["name"].error(fmt::format(
          "the key on line {} has the same name; to rotate a key, give it a list of secrets", first->second));
    }
    assign(key.user, map["user"].name());
    key.expires = map["expires"].parse(parse_expiry);
    key.background = map["priority"].choice(std::to_array<std::string_view>({"normal", "background"})) == 1U;
    key.limits = keep_own(Scope::key, key.name, read_limits(map["limits"], terms.per_key), terms.mode);
    if (key.limits == nullptr && !map["limits"] && !key.per_task) refuse_idle_mode(map);
    key.roles = map["roles"].names();
    if (key.per_task) {
      LimitSet set{
          .scope = Scope::task, .tenant = tenant_->name, .calendar = {.lifetime = key.per_task->expires}};
      key.task_limits = keep(draft_, std::move(set), terms.per_task, terms.mode);
    }
    if (project != nullptr) {
      key.project = project->first;
      key.project_limits = project->second.limits;
      if (map["limits"]) project->second.has_limits = true;
    }
    read_secrets(map, key);
  }

  void read_secrets(const Field& map, const Key& key) {
    constexpr std::size_t short_secret = 16;
    const std::vector<Field> secrets = map["secret"].items();
    const std::vector<Field> digests = map["sha256"].items();
    if (secrets.empty() == digests.empty()) map.error("needs either \"secret\" or \"sha256\", and not both");
    for (const Field& field : secrets) {
      const auto secret = field.secret();
      if (!secret) continue;
      add_secret(field, sha256(*secret), key);
      if (secret->size() < short_secret && std::exchange(watch_for_short_secrets_, false)) {
        field.warn(
            "is short enough to guess, and other machines can connect; use at least 16 random characters");
      }
    }
    for (const Field& field : digests) {
      if (const auto digest = read_digest(field)) add_secret(field, *digest, key);
    }
  }

  void add_secret(const Field& field, const Digest& digest, const Key& key) {
    if (digest == policy_.server.admin_token) field.error("is the same secret as admin.token");
    if (digest == policy_.server.admin_read_token) field.error("is the same secret as admin.read_token");
    if (const auto [first, is_new] = policy_.keys_by_secret.emplace(digest, &key); !is_new) {
      field.error(fmt::format("is the same secret as that of the key \"{}\" of the tenant \"{}\"",
                              first->second->name, printable(first->second->tenant->name)));
    }
  }

  Draft& draft_;
  Policy& policy_;
  ByName<Tier>& tiers_;
  Tenant* tenant_ = nullptr;  // The one being read.
  bool watch_for_short_secrets_;
  bool watch_for_keyless_;
};

}  // namespace

void read_tenants(const Field& root, Draft& draft) {
  ByName<Tier> tiers;
  for (const Field& entry : root["tiers"].entries()) {
    const std::string name{entry.key()};
    Tier& tier = tiers[name];
    tier.field = entry.as(Section::tier);
    tier.terms.read(tier.field, draft.policy);
    tier.pool = keep(draft, {.scope = Scope::tier, .name = name}, read_limits(tier.field["pool"]),
                     tier.terms.keys.mode);
  }
  TenantReader reader{draft, tiers};
  const bool may_be_empty = can_grow(draft.policy);
  for (const Field& entry : may_be_empty ? root["tenants"].entries() : required_entries(root, "tenants"))
    reader.read(entry);
  find_named(root["jwt"]["default_tier"], tiers, "a tier");
  for (const auto& [name, tier] : tiers) {
    if (!tier.used && !may_be_empty) tier.field.warn("no tenant is on this tier");
  }
}

}  // namespace tokenweir::config
