package frappe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	_ "time/tzdata" // Container images often have no zone files.
)

const (
	// zoneTTL is how long a change of the site's time zone can go unnoticed.
	zoneTTL = 5 * time.Minute
	// unsetZone is what Frappe uses while System Settings names none.
	unsetZone = "Asia/Kolkata"
)

type askedZone struct {
	zone *time.Location
	at   time.Time
}

func (s *Site) zone(ctx context.Context) (*time.Location, error) {
	if s.fixedZone != nil {
		return s.fixedZone, nil
	}
	if asked := s.askedZone.Load(); asked != nil && s.now().Sub(asked.at) < zoneTTL {
		return asked.zone, nil
	}
	zone, err, _ := s.zoneCall.Do("", func() (any, error) { return s.askZone(context.WithoutCancel(ctx)) })
	return zone.(*time.Location), err
}

// askZone does not use frappe.client.get_time_zone, which gives the caller's zone.
func (s *Site) askZone(ctx context.Context) (*time.Location, error) {
	name, err := call[string](ctx, s, "frappe.client.get_single_value", values{"doctype": docSettings, "field": "time_zone"})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", docSettings, err)
	}
	zone, err := time.LoadLocation(cmp.Or(name, unsetZone))
	if err != nil {
		return nil, errors.New("the site's time zone is not a known one; set the option time_zone")
	}
	s.askedZone.Store(&askedZone{zone, s.now()})
	return zone, nil
}

// instant reads one of the site's datetimes, which have no offset. Frappe adds
// and compares them as wall-clock values, so the offset is the present one: the
// hour that daylight saving skips is a valid expiry.
func (s *Site) instant(ctx context.Context, datetime string) (time.Time, error) {
	zone, err := s.zone(ctx)
	if err != nil {
		return time.Time{}, err
	}
	wall, err := time.Parse(time.DateTime, datetime)
	if err != nil {
		return time.Time{}, errors.New("the site sent a time that cannot be read")
	}
	_, offset := s.now().In(zone).Zone()
	return wall.Add(-time.Duration(offset) * time.Second), nil
}
