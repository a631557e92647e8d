package agent_test

import (
	"strings"
	"testing"
)

// playing returns a probe that gives one result each time it runs, and then keeps the last. "-" is a failure.
func playing(dir string, results ...string) fields {
	return shell(dir, `printf x >>probes; n=$(wc -c <probes); set -- `+strings.Join(results, " ")+`
		while [ $n -gt 1 ] && [ $# -gt 1 ]; do shift; n=$((n-1)); done
		if [ "$1" = - ]; then echo "down at $(wc -c <probes)" >&2; exit 1; fi; echo "$1"`)
}

func TestThresholds(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	probe := playing(dir, "follower", "-", "follower", "leader", "-", "-")
	probe["successThreshold"], probe["failureThreshold"] = 2, 2
	p := serve(t, dir, map[string]fields{"roleProbe": probe})
	if r := p.next(); r.Output != "leader" {
		t.Errorf("got %+v, want the second success in a row", r)
	}
	if r := p.next(); !strings.HasSuffix(r.Failure, "down at 6") {
		t.Errorf("got %+v, want the second failure in a row", r)
	}
}

// With a period of a minute, next would give up before the third probe.
func TestRoleIsSeenSoonWithoutAPeriod(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	probe := playing(dir, "follower", "follower", "leader")
	delete(probe, "periodSeconds")
	p := serve(t, dir, map[string]fields{"roleProbe": probe})
	p.write("role", "follower")
	for p.next().Output != "leader" {
	}
}

func TestFormsOfARole(t *testing.T) {
	for name, output := range map[string]string{
		"with a term": "leader 17",
		"of all pods": `{"term":"3","PodRoleNamePairs":[{"podName":"db-1","roleName":"follower"},{"podName":"db-0","roleName":"leader"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			if r := start(t, t.TempDir(), map[string]string{"roleProbe": "echo '" + output + "'"}).next(); r.Output != "leader" {
				t.Errorf("got %+v", r)
			}
		})
	}
}

func TestAvailabilityIsReportedOnlyWhenItChanges(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := serve(t, dir, map[string]fields{"availableProbe": playing(dir, "green-1", "green-2", "red", "-", "-", "green")})
	for i, want := range []struct {
		passed string
		failed bool
	}{{"0", false}, {"", false}, {"1", true}, {"0", false}} {
		r := p.next()
		if r.Action != "availableProbe" || r.Number != uint64(i+1) || r.Output != want.passed || (r.Failure != "") != want.failed {
			t.Fatalf("report %d is %+v, want %+v", i+1, r, want)
		}
	}
}

func TestAnActionThatDoesNotBlockRunsOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	leave := shell(dir, "printf x >>marks; until [ -e go ]; do sleep 0.05; done; printf $KB_LEAVE_MEMBER_POD_NAME")
	leave["timeoutSeconds"] = -1
	p := serve(t, dir, map[string]fields{"memberLeave": leave})
	poll := func(pod, a string) reply {
		parameters := `{"KB_LEAVE_MEMBER_POD_NAME": "` + pod + `", "A": "` + a + `"}`
		return p.call(`{"action": "memberLeave", "nonBlocking": true, "parameters": ` + parameters + `}`)
	}
	for _, a := range []string{"1", "2"} {
		if r := poll("db-2", a); r.Error != "inProgress" {
			t.Fatalf("got %+v", r)
		}
	}
	p.write("go", "")
	// A result is handed out once.
	for i, pod := range []string{"db-2", "db-2", "db-1"} {
		var r reply
		p.await("the result", func() bool { r = poll(pod, "3"); return r.Error != "inProgress" })
		if runs := len(p.read("marks")); string(r.Output) != pod || runs != i+1 {
			t.Errorf("for %s: got %+v after %d runs", pod, r, runs)
		}
	}
}

func TestAResultDoesNotOutliveALaterAction(t *testing.T) {
	p := start(t, t.TempDir(), map[string]string{
		"shardRemove": "until [ -e go ]; do sleep 0.05; done; printf x >>removed", "shardAdd": "true",
	})
	const remove = `{"action": "shardRemove", "nonBlocking": true}`
	if r := p.call(remove); r.Error != "inProgress" {
		t.Fatalf("got %+v", r)
	}
	p.write("go", "")
	p.call(`{"action": "shardAdd"}`)
	p.await("the second removal", func() bool { return p.call(remove).Error == "" })
	if p.read("removed") != "xx" {
		t.Error("the first removal's result stood for the second's")
	}
}
