export const STOPS = [];
