// What the commands that manage tenants share: building a request from flags, and printing its answer.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "cli/admin_client.hpp"
#include "cli/commands.hpp"
#include "protocol/json/object.hpp"

namespace tokenweir::cli::manage {

using json::Object;
using Columns = std::initializer_list<std::string_view>;

// One command's flags and its way to the gateway. It must outlive the parse.
class Call {
 public:
  explicit Call(Options& options);

  // Each declares a flag or an argument whose value is the body's member `field`.
  void required(Options& options, const std::string& name, const std::string& field, const std::string& help);
  void optional(Options& options, const std::string& name, const std::string& field, const std::string& help);
  // Declares --set and --unset, whose settings are in the body too.
  void settings(Options& options);

  Object body() const;
  // Leaves `field` out of the body from now on, and gives it as a part of a path.
  std::string take_for_path(const std::string& field);

  // `path` follows /admin/v1.
  Object send(std::string_view method, const std::string& path, const Object& body = {}) const;
  // Prints every page of a list, with the body's members as its filters.
  void list(const std::string& path, std::string_view member, Columns columns) const;
  void list_latest(const std::string& path, std::string_view member, Columns columns, std::size_t most) const;
  // With --json the answer, otherwise `words`.
  void print(const Object& answer, const std::string& words) const;
  bool wants_json() const { return json_; }

 private:
  AdminClient client_;
  std::map<std::string, std::string> fields_;
  std::vector<std::string> sets_;
  std::vector<std::string> unsets_;
  bool json_ = false;
};

// Lays "limits.spend=$5/day" over `settings`. A value that starts with [ or { is JSON.
void apply_setting(Object& settings, std::string_view assignment);
std::string table_of(const std::vector<Object::Item>& rows, Columns columns);
std::string counters_table(const Object& answer);

}  // namespace tokenweir::cli::manage
