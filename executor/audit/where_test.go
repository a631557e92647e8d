package audit

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

func whereItems() []Item {
	noon := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	approval := Link{Seq: 9, Time: noon, Type: "approve", Actor: "bob", Verified: true}
	return []Item{
		{Name: "edit", Seq: 1, Time: noon, Changes: []explain.Change{{Field: "replicas"}}},
		{Name: "ended", Seq: 7, Time: noon, Ended: noon.Add(time.Hour), Request: map[string]string{"force": "true"},
			Approval: &approval, Commands: []Link{approval}},
		{Name: "running", Seq: 12, Time: noon, Request: map[string]string{"type": "Stop"}, Commands: []Link{{Seq: 14}}},
	}
}

func checkFitting(t *testing.T, cases map[string]string) {
	t.Helper()
	for where, want := range cases {
		if got, err := fitting(where); err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", where, got, err, want)
		}
	}
}

func fitting(where string) (string, error) {
	fits, err := compile(where)
	if err != nil {
		return "", err
	}
	var names []string
	for _, item := range whereItems() {
		if ok, err := fits(&item); err != nil {
			return "", err
		} else if ok {
			names = append(names, item.Name)
		}
	}
	return strings.Join(names, " "), nil
}

func TestWhereTakesPlainNumbers(t *testing.T) {
	checkFitting(t, map[string]string{
		`item.seq > 1`:                                    "ended running",
		`item.seq == 7`:                                   "ended",
		`item.seq in [1, 12]`:                             "edit running",
		`item.seq % 2 == 0`:                               "running",
		`item.seq % 2u == 0u`:                             "running",
		`item.seq == 7u`:                                  "ended",
		`item.seq > 1 && item.seq % 2u == 1u`:             "ended",
		`item.approval.seq == 9`:                          "ended",
		`item.commands.exists(c, c.seq == item.seq + 2)`:  "ended running",
		`item.commands.exists(c, c.seq % 2u == 0u)`:       "running",
		`item.commands.map(c, c.seq).exists(n, n-1 == 8)`: "ended",
	})
}

func TestWhereNeverMatchesWhatAnEntryLacks(t *testing.T) {
	checkFitting(t, map[string]string{
		`item.ended < timestamp("2027-01-01T00:00:00Z")`:        "ended",
		`!(item.ended > timestamp("2027-01-01T00:00:00Z"))`:     "ended",
		`item.ended != item.time`:                               "ended",
		`item.ended - item.time < duration("2h")`:               "ended",
		`item.ended.getFullYear() == 1970`:                      "",
		`item.notBefore < item.time`:                            "",
		`item.commands.exists(c, c.time <= item.time)`:          "ended",
		`item.request["force"] == "true"`:                       "ended",
		`item.request.force != "false"`:                         "ended",
		`!(item.request[item.name] in ["a", "b"])`:              "",
		`item.changes[0].field == "replicas"`:                   "edit",
		`item.approval.actor != "alice"`:                        "ended",
		`item.approval.actor == ""`:                             "",
		`!item.approval.verified`:                               "",
		`item.request.force == "true" || item.name == "edit"`:   "edit ended",
		`item.name == "edit" || item.approval.actor == "bob"`:   "edit ended",
		`!has(item.ended) || item.ended < item.time`:            "edit running",
		`has(item.ended)`:                                       "ended",
		`!has(item.approval)`:                                   "edit running",
		`!has(item.approval.actor)`:                             "edit running",
		`item.approval == null`:                                 "edit running",
		`!has(item.request.force) && !("type" in item.request)`: "edit",
	})
}

func TestWhereStillRefusesMistakes(t *testing.T) {
	ten := "[0,1,2,3,4,5,6,7,8,9].all(x, "
	costly := strings.Repeat(ten, 8) + "item.ended > item.time || x >= 0" + strings.Repeat(")", 8)
	for where, want := range map[string]string{
		`item.approval.user == "bob"`:             "undefined field 'user'",
		`item.seq % 2u == 0u && has(item.endded)`: "undefined field 'endded'",
		`item.seq == "7"`:                         "no matching overload",
		`item.ended > 5`:                          "no matching overload",
		`item.seq / 0 == 1`:                       "division by zero",
		`int(item.name) == 1`:                     "type conversion error",
		costly:                                    "cost limit",
	} {
		if _, err := fitting(where); !errors.Is(err, explain.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", where, err, want)
		}
	}
}
