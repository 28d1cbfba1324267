#!lua
-- Record which incarnation of a topic the positions belong to, and forget those of any other.
-- It acts only if the stored one is still the one that the caller saw, so a worker that slept cannot undo it.
local topic_field, seen, current, position_prefix = unpack(ARGV)
if (redis.call('HGET', KEYS[1], topic_field) or '') ~= seen or seen == current then return 0 end
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if field:sub(1, #position_prefix) == position_prefix then redis.call('HDEL', KEYS[1], field) end
end
redis.call('HSET', KEYS[1], topic_field, current)
return 1
