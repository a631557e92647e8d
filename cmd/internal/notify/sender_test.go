package notify

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestRetriesBackOffAndKeepTheirOrder(t *testing.T) {
	withRig(t, func(r *rig) {
		mended := time.Now().Add(10 * minute)
		r.reply = func(*http.Request, string) (*http.Response, error) {
			if time.Now().Before(mended) {
				return nil, fmt.Errorf("cannot reach %s", first)
			}
			return status(http.StatusOK), nil
		}
		r.start(first)
		r.show(minute, cluster("a", "!CrashLoop Pod/a-0"))
		r.show(minute)
		r.show(4*minute, cluster("b", "!ImagePull Pod/b-0"))
		for i, least := range []float64{1, 2, 4, 8, 16, 32, 60, 60} {
			if gap := r.posts[i+1].at.Sub(r.posts[i].at).Seconds(); gap < least || gap > 2*least {
				t.Errorf("pause %d is %.1f s", i, gap)
			}
			equal(t, "the body of a retry", r.posts[i+1].body, r.posts[0].body)
		}
		r.start(first)
		time.Sleep(10 * minute)
		r.expect(first, "needs-person a CrashLoop", "resolved a CrashLoop", "needs-person b ImagePull")
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, asDate := range []bool{false, true} {
		withRig(t, func(r *rig) {
			r.reply = func(*http.Request, string) (*http.Response, error) {
				if asDate {
					return status(http.StatusServiceUnavailable, "Retry-After", time.Now().Add(2*minute).UTC().Format(http.TimeFormat)), nil
				}
				return status(http.StatusTooManyRequests, "Retry-After", "120"), nil
			}
			r.start(first)
			r.show(11*minute, cluster("a", "!CrashLoop Pod/a-0"))
			equal(t, "the tries", len(r.posts), 6)
		})
	}
}

func TestARefusedMessageBlocksNoOther(t *testing.T) {
	for code, retried := range map[int]bool{400: false, 413: false, 403: true, 500: true} {
		withRig(t, func(r *rig) {
			r.reply = func(_ *http.Request, body string) (*http.Response, error) {
				if strings.Contains(body, "poison") {
					return status(code), nil
				}
				return status(http.StatusOK), nil
			}
			r.start(first)
			r.show(10*minute, cluster("poison", "!CrashLoop Pod/a-0"), cluster("b", "!ImagePull Pod/b-0"))
			r.expect(first, "needs-person b ImagePull")
			equal(t, fmt.Sprint("whether a ", code, " is still tried"), len(r.posts) > maxRefusals+1, retried)
		})
	}
}

func TestAReceiverThatIsMisplacedForAWhileLosesNothing(t *testing.T) {
	for _, code := range []int{307, 401, 403, 404} {
		withRig(t, func(r *rig) {
			mended := time.Now().Add(10 * minute)
			r.reply = func(*http.Request, string) (*http.Response, error) {
				if time.Now().Before(mended) {
					return status(code, "Location", second), nil
				}
				return status(http.StatusOK), nil
			}
			r.start(first)
			r.show(15*minute, cluster("a", "!CrashLoop Pod/a-0"))
			r.expect(first, "needs-person a CrashLoop")
			for _, p := range r.posts {
				equal(t, "the host", p.host, "first.invalid")
			}
		})
	}
}

func TestAHangingReceiverHoldsUpNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.reply = func(request *http.Request, _ string) (*http.Response, error) {
			if request.URL.Host == "second.invalid" {
				return status(http.StatusOK), nil
			}
			<-request.Context().Done()
			return nil, request.Context().Err()
		}
		r.start(first, second)
		r.show(confirmAfter+3*tick, cluster("a", "!CrashLoop Pod/a-0"))
		r.expect(second, "needs-person a CrashLoop")
		began := time.Now()
		r.stop()
		equal(t, "the time to stop", time.Since(began), stopGrace)
	})
}

func TestAPostUnderWayAtAShutdownIsNoted(t *testing.T) {
	withRig(t, func(r *rig) {
		posting := make(chan struct{}, 10)
		r.reply = func(request *http.Request, _ string) (*http.Response, error) {
			posting <- struct{}{}
			time.Sleep(stopGrace / 2)
			return status(http.StatusOK), request.Context().Err()
		}
		r.start(first)
		r.show(0, cluster("a", "!CrashLoop Pod/a-0"))
		<-posting
		r.start(first)
		time.Sleep(minute)
		equal(t, "the posts", len(r.posts), 1)
	})
}

func TestTheQueueIsBounded(t *testing.T) {
	tracker, now := newTracker(wording{}), time.Now()
	for i := range maxEnded + 7 {
		tracker.add(fmt.Sprint(i), Message{Kind: NeedsPerson}, now).Ended = now
	}
	tracker.add("lasts", Message{Kind: NeedsPerson}, now)
	equal(t, "the messages dropped", len(tracker.prune([]Receiver{{id: "dead"}})), 2*7)
	equal(t, "the oldest kept", tracker.Notices[0].Cause, "7")
	equal(t, "the notices kept", len(tracker.Notices), maxEnded+1)
}

func TestAlertsAreKeptAliveUnderOneIdentity(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(first + alertsPath)
		r.show(time.Hour, op("roll", "a", "!CrashLoop Pod/a-0"))
		r.start(first + alertsPath)
		r.show(time.Hour, cluster("a", "!NotReady Pod/a-1"))
		r.show(time.Hour)
		var last []alert
		for i, p := range r.posts {
			var alerts []alert
			if err := json.Unmarshal([]byte(p.body), &alerts); err != nil || len(alerts) != 1 {
				t.Fatalf("%v: %s", err, p.body)
			}
			if i > 0 {
				equal(t, "the labels", fmt.Sprint(alerts[0].Labels), fmt.Sprint(last[0].Labels))
				equal(t, "whether it came in time", p.at.Sub(r.posts[i-1].at) < 2*refreshEvery, true)
			}
			equal(t, "whether it has ended", alerts[0].EndsAt.Before(p.at), i == len(r.posts)-1)
			last = alerts
		}
		equal(t, "whether it was sent again", len(r.posts) > 100, true)
	})
}

func TestSlackGetsAMessageASecond(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start("slack+" + first)
		r.show(minute, cluster("a", "!CrashLoop Pod/a-0"), cluster("b", "!CrashLoop Pod/b-0"))
		equal(t, "the pause", r.posts[1].at.Sub(r.posts[0].at), time.Second)
	})
}

func TestNoErrorShowsTheURL(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user == "me" && password == secret {
			http.Redirect(w, r, "/moved"+r.URL.Path, http.StatusTemporaryRedirect)
		}
	}))
	defer echo.Close()
	for url, want := range map[string]string{
		closed.URL:    "connection refused",
		untrusted.URL: "the receiver's certificate is not trusted, or is for another name",
		strings.Replace(echo.URL, "http:", "https:", 1):        "the receiver speaks HTTP, and the URL says https",
		strings.Replace(echo.URL, "//", "//me:"+secret+"@", 1): "the receiver answered 307 Temporary Redirect",
	} {
		receiver, err := parseReceiver(url + "/" + secret)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "the error", newSender(nil, receiver).post(t.Context(), "").text, want)
	}
}
