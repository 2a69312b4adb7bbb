package mcpauth

import "github.com/caddyserver/caddy/v2"

// pool holds what survives a reload. Caddy provisions the new config before it
// cleans up the old one, so an entry that both use is never dropped. A key has
// every setting that shapes its entry, and an entry keeps nothing of a config.
var pool = caddy.NewUsagePool()

// holdings are the pool entries of one module instance. Only those are
// released: Cleanup also runs after a Provision that failed halfway.
type holdings []func() error

func (held *holdings) release() (errs []error) {
	for _, release := range *held {
		errs = append(errs, release())
	}
	*held = nil
	return errs
}

type pooled[T any] struct {
	value T
	close func(T)
}

func (p pooled[T]) Destruct() error {
	if p.close != nil {
		p.close(p.value)
	}
	return nil
}

// share returns the pool's entry for key, and opens it if there is none.
// closeLast, if not nil, runs when its last holder lets go.
func share[K comparable, T any](held *holdings, key K, open func() (T, error), closeLast func(T)) (T, error) {
	entry, _, err := pool.LoadOrNew(key, func() (caddy.Destructor, error) {
		value, err := open()
		return pooled[T]{value, closeLast}, err
	})
	if err != nil {
		var none T
		return none, err
	}
	*held = append(*held, func() error {
		_, err := pool.Delete(key)
		return err
	})
	return entry.(pooled[T]).value, nil
}
