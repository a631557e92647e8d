package control

import (
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
)

func TestWindowOpens(t *testing.T) {
	for _, c := range []struct{ what, window, now, want string }{
		{"inside", "Sat,Sun 02:00-06:00 Europe/Berlin", "2026-01-03T01:00:00Z", "2026-01-03T01:00:00Z"},
		{"its end is outside", "Sat,Sun 02:00-06:00 Europe/Berlin", "2026-01-04T05:00:00Z", "2026-01-10T01:00:00Z"},
		{"past midnight", "Fri 22:00-02:00 UTC", "2026-01-03T01:59:00Z", "2026-01-03T01:59:00Z"},
		{"the day is that of its start", "Fri 22:00-02:00 UTC", "2026-01-02T01:00:00Z", "2026-01-02T22:00:00Z"},
		{"a range over the weekend", "fri - MONDAY 9:00 – 10:00 utc", "2026-01-04T11:00:00Z", "2026-01-05T09:00:00Z"},
		{"the nearest span", "Sun 02:00-03:00 UTC;\r\n daily 04:00-24:00 Asia/Tokyo;", "2026-01-01T16:00:00Z", "2026-01-01T19:00:00Z"},
		{"summer time has begun since", "Mon 02:00-03:00 Europe/Berlin", "2026-03-27T12:00:00Z", "2026-03-30T00:00:00Z"},
		{"summer time has ended since", "Mon 02:00-03:00 Europe/Berlin", "2026-10-23T12:00:00Z", "2026-10-26T01:00:00Z"},
		{"its start is skipped", "Sun 02:30-04:00 Europe/Berlin", "2026-03-28T12:00:00Z", "2026-03-29T01:00:00Z"},
		{"all of it is skipped", "Sun 02:00-03:00 Europe/Berlin", "2026-03-28T12:00:00Z", "2026-04-05T00:00:00Z"},
		{"it closes an hour early", "Sun 01:00-04:00 Europe/Berlin", "2026-03-29T02:00:00Z", "2026-04-04T23:00:00Z"},
		{"it stays open an hour longer", "Sun 01:00-04:00 Europe/Berlin", "2026-10-25T02:59:00Z", "2026-10-25T02:59:00Z"},
		{"it comes twice", "Sun 02:00-02:30 Europe/Berlin", "2026-10-25T00:30:00Z", "2026-10-25T01:00:00Z"},
	} {
		w, err := ParseWindow(c.window)
		now, _ := time.Parse(time.RFC3339, c.now)
		if got := w.Next(now).UTC().Format(time.RFC3339); err != nil || got != c.want {
			t.Errorf("%s: want %s, got %s, %v", c.what, c.want, got, err)
		}
	}
}

// The oracle reads the wall clock every quarter of an hour, through both changes of a year.
func TestWindowAgreesWithTheWallClock(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"} {
		for hours, open := range map[string]func(clock string) bool{
			"Sun 02:00-02:30": func(c string) bool { return c >= "Sun 02:00" && c < "Sun 02:30" },
			"Sun 01:30-03:15": func(c string) bool { return c >= "Sun 01:30" && c < "Sun 03:15" },
			"Sat 23:30-00:30": func(c string) bool { return c >= "Sat 23:30" && c < "Sat 24" || c >= "Sun 00" && c < "Sun 00:30" },
		} {
			w, err := ParseWindow(hours + " " + name)
			location, _ := time.LoadLocation(name)
			if err != nil {
				t.Fatal(err)
			}
			var want time.Time
			for at := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC); at.Month() > time.February; at = at.Add(-15 * time.Minute) {
				if open(at.In(location).Format("Mon 15:04")) {
					want = at
				}
				if got := w.Next(at); !want.IsZero() && !got.Equal(want) {
					t.Fatalf("%s %s at %s: want %s, got %s", hours, name, at, want, got.UTC())
				}
			}
		}
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	for _, c := range []struct{ key, value, says string }{
		{"window", "Sat 02:00-06:00", "time zone"},
		{"window", "Sat 02:00-06:00 Local", "IANA"},
		{"window", "Sat 02:00-06:00 Europe/Atlantis", "IANA"},
		{"window", "Sa 02:00-06:00 UTC", "no day"},
		{"window", "Sat,,Sun 02:00-06:00 UTC", "no day"},
		{"window", "02:00-25:00 UTC", "24:00"},
		{"window", "02:00-02:00 UTC", "whole day"},
		{"window", ";", "no span"},
		{"window", strings.Repeat("02:00-03:00 UTC;", 33), "more than 32"},
		{"soak", "10", "such as 10m"},
		{"soak", "-1m", "such as 10m"},
		{"paused", "yes", "true or false"},
		{"require-approval", "true", "before-start or before-leader"},
	} {
		if err := Check(record.KindOpsRequest, map[string]string{"opslog.io/" + c.key: c.value}); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: %s: got %v", c.key, c.value, err)
		}
	}
	if err := Check(record.KindCluster, map[string]string{"opslog.io/paused": "true"}); err == nil {
		t.Error("a Cluster cannot be paused")
	}
	if err := Check(record.KindCluster, map[string]string{"opslog.io/soak": "1H 30M", "opslog.io/require-approval": " Before-Leader\n"}); err != nil {
		t.Error(err)
	}
}
